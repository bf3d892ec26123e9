/* Calls smooth.sdfg from C. For 0 <= i < M and 0 < j < N - 1 the graph computes
 *   result[i][j] = field[i][j] + weight * (field[i][j - 1] - 2 * field[i][j] + field[i][j + 1])
 *
 *   flowprobe build ../smooth.sdfg -o smooth
 *   cc main.c -Ismooth -Lsmooth -lsmooth -Wl,-rpath,"$PWD/smooth" -o host */
#include <stdio.h>

#include "smooth.h"

enum { ROWS = 2, COLUMNS = 5 };

int main(void) {
  double field[ROWS][COLUMNS] = {{0, 0, 8, 0, 0}, {4, 0, 0, 0, 12}};
  double result[ROWS][COLUMNS] = {{0}};

  smooth_state_t* state = __dace_init_smooth(ROWS, COLUMNS);
  if (state) __program_smooth(state, &field[0][0], &result[0][0], ROWS, COLUMNS, 0.25);
  if (flowprobe_last_error_smooth()) {
    fprintf(stderr, "smooth failed: %s\n", flowprobe_last_error_smooth());
    return 1;
  }
  for (int i = 0; i < ROWS; ++i) printf("%.1f %.1f %.1f\n", result[i][1], result[i][2], result[i][3]);
  return __dace_exit_smooth(state);
}
