! Calls smooth.sdfg from Fortran. The graph's row-major [M, N] arrays are (N, M) here.
program host
  use, intrinsic :: iso_c_binding
  use smooth_sdfg
  implicit none

  integer(c_int32_t), parameter :: m = 2, n = 5
  real(c_double) :: field(n, m), smoothed(n, m)
  type(c_ptr) :: state
  integer :: i

  field(:, 1) = [0, 0, 8, 0, 0]
  field(:, 2) = [4, 0, 0, 0, 12]
  smoothed = 0

  state = smooth_init(m=m, n=n)
  if (c_associated(state)) call smooth_run(state, field=field, result=smoothed, m=m, n=n, weight=0.25_c_double)
  if (smooth_last_error() /= '') then
    print '(2a)', 'smooth failed: ', smooth_last_error()
    error stop
  end if
  do i = 1, m
    print '(f3.1, 2(1x, f3.1))', smoothed(2:n - 1, i)
  end do
  if (smooth_exit(state) /= 0) error stop
end program host
