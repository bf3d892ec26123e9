// The `tool` provider: calls the tools of FLOWPROBE_TOOLS through flowprobe/measure_tool.h.
#include "state.hpp"

namespace fp::measure::detail {

class Tools final : public Instrument {
 public:
  Tools() { reports = samples_by_default = survives_fork = false; }

 private:
  string start(const Channel&, const Module&) override {
    const vector<string> paths = split(variable("FLOWPROBE_TOOLS"), ':');
    if (paths.empty()) return "FLOWPROBE_TOOLS names no tool";
    for (const string& path : paths) {
      const string problem = connect(path);
      if (!problem.empty()) warn("tool " + path, "tool: " + path + " " + problem);
    }
    return {};
  }

  string connect(const string& path) {
    if (tools_.size() == max_tools) return format("is one too many; there can be %u", max_tools);
    void* library = dlopen(path.c_str(), RTLD_NOW);
    if (!library) return format("cannot be loaded: %s", dlerror());
    decltype(flowprobe_tool_connect)* entry;
    if (!bind(library, "flowprobe_tool_connect", entry)) return "does not export flowprobe_tool_connect";
    flowprobe_tool_table table{};
    table.size = sizeof table;
    table.major = FLOWPROBE_TOOL_MAJOR;
    table.step = FLOWPROBE_TOOL_STEP;
    if (entry(&table) != 0) return format("declined version %d.%d of the interface", FLOWPROBE_TOOL_MAJOR, FLOWPROBE_TOOL_STEP);
    tools_.push_back(table);
    return {};
  }

  bool open(Row& row) override {
    const Subject& subject = *row.subject;
    for (size_t i = 0; i < tools_.size(); ++i) {
      const flowprobe_tool_table& tool = tools_[i];
      row.tokens[i] = tool.begin ? tool.begin(tool.context, &row.site()) : 0;
      if (subject.event == Event::copy && tool.copying) {
        tool.copying(tool.context, subject.buffers[1].name, subject.buffers[0].name, subject.buffers[1].bytes);
      }
      for (const Buffer& freed : subject) {
        if (subject.event != Event::deallocation || !tool.freeing || !freed.pointer) continue;
        tool.freeing(tool.context, freed.name, name_of(freed.space), freed.pointer);
      }
    }
    return true;
  }

  void close(Row& row) override {
    for (size_t i = tools_.size(); i-- > 0;) {
      const flowprobe_tool_table& tool = tools_[i];
      for (const Buffer& made : *row.subject) {
        if (row.subject->event != Event::allocation || !tool.allocated || !made.pointer) continue;
        tool.allocated(tool.context, made.name, name_of(made.space), made.pointer, made.bytes);
      }
      if (tool.end) tool.end(tool.context, &row.site(), row.tokens[i]);
    }
  }

  void stop() override {
    for (size_t i = tools_.size(); i-- > 0;) {
      if (tools_[i].finalize) tools_[i].finalize(tools_[i].context);
    }
  }

  vector<flowprobe_tool_table> tools_;
};

Instrument* make_tool() { return new Tools; }

}  // namespace fp::measure::detail
