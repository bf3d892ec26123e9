// The `papi` provider. A thread can run only one event set, so it stays running and regions subtract readings.
#include "counters.hpp"

namespace fp::measure::detail {

class Papi final : public CountingInstrument {
 public:
  Papi() { counters_key = "counters", survives_fork = false; }

 private:
  static constexpr int no_event_set = -1;  // PAPI_NULL

  struct ThreadEvents {
    Papi* papi;
    int set;
  };

  string start(const Channel& channel, const Module&) override {
    void* library = keep_library_of(channel.anchor);
    int (*initialize)(int), (*initialize_threads)(unsigned long (*)());
    const bool is_whole =
        bind(library, "PAPI_library_init", initialize) && bind(library, "PAPI_thread_init", initialize_threads) &&
        bind(library, "PAPI_register_thread", register_thread_) && bind(library, "PAPI_unregister_thread", unregister_thread_) &&
        bind(library, "PAPI_create_eventset", create_) && bind(library, "PAPI_add_named_event", add_) &&
        bind(library, "PAPI_start", start_) && bind(library, "PAPI_read", read_) && bind(library, "PAPI_stop", stop_) &&
        bind(library, "PAPI_cleanup_eventset", empty_) && bind(library, "PAPI_destroy_eventset", destroy_) &&
        bind(library, "PAPI_strerror", describe_);
    if (!is_whole) return "the shared PAPI library is not loaded; only times are recorded";
    const int version = initialize(channel.anchor_version);
    if (version != channel.anchor_version) return explain("PAPI does not start", version);
    initialize_threads([] { return static_cast<unsigned long>(pthread_self()); });
    pthread_key_create(&key_, end_thread);
    return choose_events();
  }

  string explain(const string& what, int code) const {
    const char* reason = code < 0 ? describe_(code) : "its version differs from the header's";
    return what + " (" + (reason ? reason : "unknown error") + "); only times are recorded";
  }

  /// Keeps the events that can be added: PAPI lists events that the machine then can't count.
  string choose_events() {
    string wanted = variable("FLOWPROBE_PAPI_EVENTS"), refused;
    if (wanted.empty()) wanted = "PAPI_TOT_INS,PAPI_TOT_CYC";
    int set = no_event_set, last_error = 0;
    if (const int error = create_(&set)) return explain("PAPI makes no event set", error);
    for (const string& event : split(wanted, ',')) {
      const int error = counter_names.size() < max_counters ? add_(set, event.c_str()) : -1;
      if (error == 0) counter_names.push_back(event);
      if (error != 0) last_error = error, refused += (refused.empty() ? "" : ", ") + event;
    }
    empty_(set);
    destroy_(&set);
    const string remedy = "; choose others with FLOWPROBE_PAPI_EVENTS, or use `perf` if PAPI does not know this processor";
    if (counter_names.empty()) return explain("cannot count " + wanted + remedy, last_error);
    if (!refused.empty()) warn("papi events", "papi: cannot count " + refused + "; the other events are recorded");
    return {};
  }

  /// The calling thread's running event set, or `no_event_set`.
  int event_set() {
    if (auto* known = static_cast<ThreadEvents*>(pthread_getspecific(key_))) return known->set;
    int set = no_event_set, error = register_thread_();
    if (!error) error = create_(&set);
    for (const string& event : counter_names) error = error ? error : add_(set, event.c_str());
    if (!error) error = start_(set);
    if (error) return fail(explain("cannot count on a thread", error)), no_event_set;
    pthread_setspecific(key_, new ThreadEvents{this, set});
    double unused[max_counters];
    read(unused);  // the first reading touches pages, which must not be counted
    return set;
  }

  static void end_thread(void* value) {
    auto* events = static_cast<ThreadEvents*>(value);
    long long unused[max_counters];
    if (Papi& papi = *events->papi; papi.works()) {
      papi.stop_(events->set, unused);
      papi.empty_(events->set);
      papi.destroy_(&events->set);
      papi.unregister_thread_();
    }
    delete events;
  }

  bool read(double* values) {
    const int set = event_set();
    if (set == no_event_set) return false;
    long long counts[max_counters];
    if (const int error = read_(set, counts)) return refuse(explain("cannot read the counters", error));
    for (size_t i = 0; i < counter_names.size(); ++i) values[i] = static_cast<double>(counts[i]);
    return true;
  }

  bool open(Row& row) override { return read(row.counters->at_open); }

  void close(Row& row) override {
    double now[max_counters];
    if (read(now)) add_gain(row, now);
  }

  pthread_key_t key_;
  int (*register_thread_)(), (*unregister_thread_)(), (*create_)(int*), (*add_)(int, const char*), (*start_)(int);
  int (*read_)(int, long long*), (*stop_)(int, long long*), (*empty_)(int), (*destroy_)(int*);
  char* (*describe_)(int);
};

Instrument* make_papi() { return new Papi; }

}  // namespace fp::measure::detail
