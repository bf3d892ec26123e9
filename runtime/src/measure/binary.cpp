// Reads the file that a graph was loaded from: the names of what it calls, and the line table that goes into reports.
#include <link.h>
#include <sys/stat.h>

#include "hotspots.hpp"

namespace fp::measure::detail {
namespace {

class ElfFile {
 public:
  explicit ElfFile(const char* path) : file_(open(path, O_RDONLY | O_CLOEXEC)) {
    if (file_ < 0 || fstat(file_, &status) != 0) return;
    const vector<Elf64_Ehdr> headers = items<Elf64_Ehdr>(0, sizeof header_);
    if (headers.empty() || memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0) return;
    header_ = headers[0];
    sections_ = items<Elf64_Shdr>(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
  }
  ~ElfFile() {
    if (file_ >= 0) close(file_);
  }

  /// Empty unless all of them are there.
  string bytes(u64 offset, u64 size) const {
    string read(size <= static_cast<u64>(status.st_size) ? size : 0, 0);
    return pread(file_, read.data(), read.size(), offset) == static_cast<ssize_t>(size) ? read : "";
  }

  vector<Binary::Import> imports() const {
    vector<Binary::Import> found;
    for (const Elf64_Shdr& list : sections_) {
      const Elf64_Shdr table = section(list.sh_link);
      if (list.sh_type != SHT_RELA || table.sh_type != SHT_DYNSYM) continue;
      const vector<Elf64_Sym> symbols = items<Elf64_Sym>(table.sh_offset, table.sh_size);
      const string names = content(section(table.sh_link));
      for (const Elf64_Rela& entry : items<Elf64_Rela>(list.sh_offset, list.sh_size)) {
        const u64 symbol = ELF64_R_SYM(entry.r_info);
        if (symbol && symbol < symbols.size()) found.push_back({entry.r_offset, name_at(names, symbols[symbol].st_name)});
      }
    }
    return found;
  }

  /// An ELF file with only the sections that lead from an address to a line, and the compiler's remarks on loops.
  string line_table() const {
    const string kept = " .shstrtab .debug_abbrev .debug_addr .debug_info .debug_line .debug_line_str .debug_ranges "
                        ".debug_rnglists .debug_str .debug_str_offsets .flowprobe_loops ";
    const string names = content(section(header_.e_shstrndx));
    string file(sizeof header_, 0), list;
    for (Elf64_Shdr section : sections_) {
      const bool is_kept = kept.find(" " + name_at(names, section.sh_name) + " ") != string::npos;
      const string data = is_kept ? content(section) : "";
      section.sh_offset = file.size();
      if (data.empty()) section = {};
      list.append(reinterpret_cast<const char*>(&section), sizeof section);
      file.append(data).append(-data.size() % 8, 0);
    }
    Elf64_Ehdr header = header_;
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = file.size();
    memcpy(file.data(), &header, sizeof header);
    return file + list;
  }

  struct stat status {};

 private:
  template <class T>
  vector<T> items(u64 offset, u64 size) const {
    const string read = bytes(offset, size);
    vector<T> all(read.size() / sizeof(T));
    if (!all.empty()) memcpy(all.data(), read.data(), all.size() * sizeof(T));
    return all;
  }

  Elf64_Shdr section(u64 index) const { return index < sections_.size() ? sections_[index] : Elf64_Shdr{}; }
  string content(const Elf64_Shdr& section) const { return bytes(section.sh_offset, section.sh_size); }
  static string name_at(const string& names, u64 offset) { return offset < names.size() ? names.c_str() + offset : ""; }

  int file_;
  Elf64_Ehdr header_{};
  vector<Elf64_Shdr> sections_;
};

/// The loaded object that holds `address`.
struct Loaded {
  u64 address, base = 0, low = 0, high = 0, frame_index = 0;
  string path{}, head{};  // `head` has the headers and the build id
};

int note_if_it_holds(dl_phdr_info* object, size_t, void* sought) {
  Loaded found{static_cast<Loaded*>(sought)->address, object->dlpi_addr};
  bool holds = false;
  const char* head = nullptr;
  u64 head_size = 0;
  for (const auto* part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; ++part) {
    if (part->p_type == PT_GNU_EH_FRAME) found.frame_index = part->p_vaddr;
    if (part->p_type != PT_LOAD) continue;
    holds |= found.address - found.base - part->p_vaddr < part->p_memsz;
    if (part->p_flags & PF_X && part->p_memsz > found.high - found.low) found.low = part->p_vaddr, found.high = found.low + part->p_memsz;
    if (part->p_offset == 0) head = reinterpret_cast<const char*>(found.base + part->p_vaddr), head_size = part->p_filesz;
  }
  if (!holds) return 0;
  found.path = object->dlpi_name;
  if (head) found.head.assign(head, head_size < 1024 ? head_size : 1024);
  *static_cast<Loaded*>(sought) = found;
  return 1;
}

const char* const this_program = "/proc/self/exe";

const Binary* listed(const Module& module, const string& id) {
  for (const Binary* binary : module.binaries) {
    if (binary->id == id) return binary;
  }
  return nullptr;
}

}  // namespace

void study(Module& module, Code& code) {
  Loaded loaded{reinterpret_cast<u64>(&code)};
  dl_iterate_phdr(note_if_it_holds, &loaded);
  const bool is_program = loaded.path.empty();
  const ElfFile file(is_program ? this_program : loaded.path.c_str());
  const bool is_same = file.bytes(0, loaded.head.size()) == loaded.head;
  if (!is_same) warn("binary " + loaded.path, "hotspots: " + loaded.path + " has changed since it was loaded, so its samples name no lines");
  const timespec changed = file.status.st_mtim;
  const string id = content_id(loaded.head + format("%d %ld %ld", is_same, changed.tv_sec, changed.tv_nsec));

  Lock lock(registry_mutex);
  const Binary* binary = listed(module, id);
  if (!binary) {
    auto* made = new Binary{id, loaded.low, loaded.high, loaded.frame_index, {}, is_program && is_same, {}};
    if (is_same) made->imports = file.imports();
    if (is_same && !is_program) made->line_table = file.line_table();  // it may be gone when a report is due
    module.binaries.push_back(binary = made);
  }
  if (code.binary) return;
  code.base = loaded.base;
  __atomic_store_n(&code.binary, binary, __ATOMIC_RELEASE);
}

bool write_line_tables(const string& shelf, const Module& module) {
  vector<const Binary*> binaries;
  {
    Lock lock(registry_mutex);
    binaries = module.binaries;
  }
  for (const Binary* binary : binaries) {
    const string name = binary->id + ".lines";
    if (access((shelf + "/" + name).c_str(), F_OK) == 0) continue;
    if (!replace_file(shelf, name, binary->is_program ? ElfFile(this_program).line_table() : binary->line_table)) return false;
  }
  return true;
}

}  // namespace fp::measure::detail
