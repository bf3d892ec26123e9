// Follows DWARF's call frame information, for the three registers that finding a caller takes.
#include "unwind.hpp"

namespace fp::measure::detail {

template <class T>
static T load(u64 address) {
  T value;
  memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

#if defined(__x86_64__)
constexpr u64 fp_register = 6, sp_register = 7, return_register = 16;

Frame interrupted_frame(const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  return {u64(registers[REG_RIP]), u64(registers[REG_RSP]), u64(registers[REG_RBP]), 0, false};
}

CallSite call_before(u64 address, u64 low, u64 high) {
  if (address < low + 7 || address > high) return {};
  const u64 operand = address + load<int>(address - 4);
  if (load<unsigned short>(address - 6) == 0x15ff) return {true, operand};  // call *slot(%rip)
  if (load<unsigned char>(address - 5) == 0xe8 && operand >= low && operand + 11 <= high) {
    u64 stub = operand + (load<u32>(operand) == 0xfa1e0ff3 ? 4 : 0);  // endbr64
    stub += load<unsigned char>(stub) == 0xf2;                        // bnd
    return {true, load<unsigned short>(stub) == 0x25ff ? stub + 6 + load<int>(stub + 2) : 0};
  }
  for (const u64 length : {2, 3, 4, 6, 7}) {  // through a register, or memory that one points at
    if ((load<unsigned short>(address - length) & 0x38ff) == 0x10ff) return {true, 0};
  }
  return {};
}
#elif defined(__aarch64__)
constexpr u64 fp_register = 29, sp_register = 31, return_register = 30;

Frame interrupted_frame(const ucontext_t& context) {
  const mcontext_t& saved = context.uc_mcontext;
  return {saved.pc, saved.sp, saved.regs[29], saved.regs[30], false};
}

CallSite call_before(u64 address, u64 low, u64 high) {
  if (address < low + 4 || address > high || address % 4) return {};
  const u32 call = load<u32>(address - 4);
  if ((call & 0xfc000000) != 0x94000000) return {(call & 0xfffffc1f) == 0xd63f0000, 0};  // bl, or else blr
  u64 stub = address - 4 + (static_cast<int>(call << 6) >> 4);
  if (stub < low || stub + 12 > high) return {true, 0};
  stub += load<u32>(stub) == 0xd503245f ? 4 : 0;  // bti c
  const u32 page = load<u32>(stub), fetch = load<u32>(stub + 4);
  if ((page & 0x9f00001f) != 0x90000010 || (fetch & 0xffc003ff) != 0xf9400211) return {true, 0};  // adrp x16; ldr x17
  const long pages = static_cast<int>(page << 8) >> 13 << 2 | (page >> 29 & 3);
  return {true, (stub & ~u64{0xfff}) + pages * 4096 + (fetch >> 10 & 0xfff) * 8};
}
#else
constexpr u64 fp_register = 0, sp_register = 1, return_register = 2;

Frame interrupted_frame(const ucontext_t&) { return {}; }
CallSite call_before(u64, u64, u64) { return {}; }
#endif

/// Stack words belong to any variable, or to none.
__attribute__((no_sanitize("address", "thread"))) bool Stack::read(u64 address, u64& word) const {
  if (address < low || address > high - sizeof word || address % sizeof word) return false;
  word = *reinterpret_cast<const u64*>(address);
  return true;
}

namespace {

struct Reader {
  u64 at, end;

  template <class T>
  T fixed() {
    return at += sizeof(T), load<T>(at - sizeof(T));
  }

  u64 byte() { return fixed<unsigned char>(); }

  /// LEB128.
  u64 number(bool is_signed = false) {
    u64 value = 0;
    for (u32 shift = 0; shift < 63 && at < end; shift += 7) {
      const u64 part = byte();
      value |= (part & 0x7f) << shift;
      if (part < 0x80) return is_signed && part & 0x40 ? value | ~u64{0} << shift << 7 : value;
    }
    return value;
  }

  /// What a length stands before.
  Reader part(u64 length) { return at += length, Reader{at - length, at}; }
  Reader record() { return part(fixed<u32>()); }
};

/// Where a value is: at or in `base + offset`.
struct Rule {
  enum Base : u32 { unchanged, undefined, unknown, cfa, sp, fp } base = unchanged;
  bool is_stored = false;
  u64 offset = 0;
};

struct Rules {
  Rule cfa, fp, return_address;
};

Rule::Base base_of(u64 number) { return number == sp_register ? Rule::sp : number == fp_register ? Rule::fp : Rule::unknown; }

/// Knows "register plus offset", perhaps followed by a load, which is how a realigned stack is described.
Rule from_expression(Reader code, bool is_address) {
  Rule rule{base_of(code.byte() - 0x70), is_address, code.number(true)};
  if (!is_address && code.at + 1 == code.end && code.byte() == 0x06) rule.is_stored = true;
  return code.at == code.end ? rule : Rule{Rule::unknown};
}

struct Interpreter {
  u64 location, target, code_scale, data_scale;
  Rules now{}, initial{}, remembered[4]{};
  u32 depth = 0;

  void set(u64 number, Rule rule) {
    if (number == fp_register) now.fp = rule;
    if (number == return_register) now.return_address = rule;
  }

  void restore(u64 number) { set(number, number == fp_register ? initial.fp : initial.return_address); }
  void save(u64 number, u64 slots) { set(number, {Rule::cfa, true, slots * data_scale}); }

  /// False for an instruction that is not known.
  bool obey(u64 operation, Reader& code) {
    const u64 low = operation & 0x3f;
    switch (operation < 0x40 ? operation : operation & 0xc0) {
      case 0x00: case 0x2d: return true;  // nop, and the sign of a return address
      case 0x40: return location += low * code_scale, true;
      case 0x02: return location += code.byte() * code_scale, true;
      case 0x03: return location += code.fixed<unsigned short>() * code_scale, true;
      case 0x04: return location += code.fixed<u32>() * code_scale, true;
      case 0x80: return save(low, code.number()), true;
      case 0xc0: return restore(low), true;
      case 0x0a: return depth < 4 && (remembered[depth++] = now, true);
      case 0x0b: return depth > 0 && (now = remembered[--depth], true);
      case 0x13: return now.cfa.offset = code.number(true) * data_scale, true;
    }
    const u64 first = code.number();
    switch (operation) {
      case 0x05: return save(first, code.number()), true;
      case 0x11: return save(first, code.number(true)), true;
      case 0x06: return restore(first), true;
      case 0x07: return set(first, {Rule::undefined}), true;
      case 0x08: return set(first, {}), true;
      case 0x09: return code.number(), set(first, {Rule::unknown}), true;
      case 0x0c: return now.cfa = {base_of(first), false, code.number()}, true;
      case 0x12: return now.cfa = {base_of(first), false, code.number(true) * data_scale}, true;
      case 0x0d: return now.cfa.base = base_of(first), true;
      case 0x0e: return now.cfa.offset = first, true;
      case 0x0f: return now.cfa = from_expression(code.part(first), false), true;
      case 0x10: return set(first, from_expression(code.part(code.number()), true)), true;
      case 0x2e: return true;  // the size of the arguments
    }
    return false;
  }

  bool run(Reader code) {
    while (code.at < code.end && location <= target) {
      if (!obey(code.byte(), code)) return false;
    }
    return true;
  }
};

/// The address of the description of the last function that starts at or before `pc`, or 0.
u64 find_description(u64 index, u64 pc) {
  constexpr unsigned char usual[] = {1, 0x1b, 0x03, 0x3b};  // the version, and 32-bit relative addresses
  if (!index || memcmp(reinterpret_cast<const void*>(index), usual, sizeof usual) != 0) return 0;
  const u64 table = index + 12;
  u64 low = 0, high = load<u32>(index + 8);
  while (low < high) {
    const u64 middle = (low + high) / 2;
    index + load<int>(table + 8 * middle) <= pc ? low = middle + 1 : high = middle;
  }
  return low ? index + load<int>(table + 8 * low - 4) : 0;
}

bool find_rules(u64 index, u64 pc, Rules& rules) {
  const u64 description = find_description(index, pc);
  if (!description) return false;
  Reader own = Reader{description, 0}.record();
  Reader common = Reader{description + 4 - own.fixed<u32>(), 0}.record();
  const u64 start = description + 8 + own.fixed<int>();
  if (pc - start >= own.fixed<u32>()) return false;

  common.at += 5;  // the id and the version
  const bool has_extras = load<char>(common.at) == 'z';
  while (common.byte()) {}
  Interpreter interpreter{start, pc, common.number(), common.number(true)};
  if (common.number() != return_register) return false;
  if (has_extras) common.part(common.number()), own.part(own.number());
  if (!interpreter.run(common)) return false;
  interpreter.initial = interpreter.now;
  return interpreter.run(own) && (rules = interpreter.now, true);
}

/// Leaves `value` alone if the rule does.
bool evaluate(const Rule& rule, const Frame& frame, u64 cfa, const Stack& stack, u64& value) {
  if (rule.base < Rule::cfa) return rule.base == Rule::unchanged;
  value = (rule.base == Rule::cfa ? cfa : rule.base == Rule::sp ? frame.sp : frame.fp) + rule.offset;
  return !rule.is_stored || stack.read(value, value);
}

}  // namespace

Step step_out(Frame& frame, const void* index, const Stack& stack) {
  Rules rules;
  if (!find_rules(reinterpret_cast<u64>(index), frame.instruction(), rules)) return Step::lost;
  if (rules.return_address.base == Rule::undefined) return Step::outermost;
  Frame caller{frame.link, 0, frame.fp, 0, true};
  if (!evaluate(rules.cfa, frame, 0, stack, caller.sp) || caller.sp < frame.sp + frame.is_calling) return Step::lost;
  if (!evaluate(rules.return_address, frame, caller.sp, stack, caller.pc)) return Step::lost;
  if (!evaluate(rules.fp, frame, caller.sp, stack, caller.fp)) caller.fp = 0;
  caller.pc &= (u64{1} << 48) - 1;  // without a signature
  frame = caller;
  return Step::done;
}

}  // namespace fp::measure::detail
