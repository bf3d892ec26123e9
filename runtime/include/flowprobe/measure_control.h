/* Controls measurement from C, C++ or Fortran. These functions are in libflowprobe_rt.so.1.
 *
 * `library` is a graph's name, or NULL for all. The switch and the folders may be set before the
 * library is loaded. Any thread may call these at any time, except from a signal handler or a tool. */
#ifndef FLOWPROBE_MEASURE_CONTROL_H
#define FLOWPROBE_MEASURE_CONTROL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The figures of one site under one provider, over all threads. The strings never go away. */
typedef struct flowprobe_figures {
  const char *library, *provider, *kind, *name;
  uint64_t site;
  uint64_t count;   /* executions */
  uint64_t sampled; /* those that were measured; the times cover only these */
  uint64_t total_ns, min_ns, max_ns, median_ns, p99_ns;
  uint64_t self_ns; /* from `timer` without sampling; otherwise 0 */
} flowprobe_figures;

/* Switches measurement on or off. Regions that are open finish as they began. */
void flowprobe_enable(const char* library, int on);

/* Starts or stops the timeline. */
void flowprobe_set_timeline(const char* library, int on);

/* Discards the figures so far, also from the report file at its next flush. */
void flowprobe_reset(const char* library);

/* Brings every report up to date. Returns 0, or -1 if one could not be written. */
int flowprobe_flush(void);

/* Sends later figures to `dir`. Those so far stay in the old folder. Returns like flowprobe_flush. */
int flowprobe_set_report_dir(const char* library, const char* dir);

/* Moves the figures and the timeline so far to files of their own, in `dir` or, if that is NULL, in
 * the library's folder. `label` may be NULL. Returns 0, or -1 with the figures kept. */
int flowprobe_save(const char* library, const char* dir, const char* label);

/* Fills up to `capacity` entries and returns how many there are. */
size_t flowprobe_read(const char* library, flowprobe_figures* figures, size_t capacity);

/* Sets the folder in which the `data` provider makes its captures. */
void flowprobe_set_data_dir(const char* library, const char* dir);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
