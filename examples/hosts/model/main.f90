! Heat spreads around a ring of ranks. The graphs' row-major [M + 2, N] arrays are (N, 0:M + 1) here.
program model
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use diffuse_sdfg
  use total_heat_sdfg
  use flowprobe_regions
  implicit none

  integer(c_int32_t), parameter :: m = 512, n = 256
  real(c_double), allocatable :: heat(:, :), next(:, :)
  real(c_double) :: total(1)
  type(c_ptr) :: dynamics, diagnostics
  type(diffuse_figures), allocatable :: sites(:)
  integer :: rank, ranks, step

  call mpi_init()
  call mpi_comm_rank(mpi_comm_world, rank)
  call mpi_comm_size(mpi_comm_world, ranks)
  allocate (heat(n, 0:m + 1), next(n, 0:m + 1), source=0.0_c_double)
  heat(:, 1) = 1
  dynamics = diffuse_init(m=m, n=n)
  diagnostics = total_heat_init(m=m, n=n)

  call flowprobe_region_begin('time loop')
  do step = 1, 40
    call flowprobe_region_begin('halo')
    call shift(heat(:, m), heat(:, 0), 1)
    call shift(heat(:, 1), heat(:, m + 1), -1)
    call flowprobe_region_end('halo')

    call flowprobe_region_begin('dynamics')
    call diffuse_run(dynamics, heat=heat, result=next, m=m, n=n)
    heat = next
    call flowprobe_region_end('dynamics')

    if (mod(step, 10) == 0) then
      call flowprobe_region_begin('diagnostics')
      call total_heat_run(diagnostics, heat=heat, total=total, m=m, n=n)
      call flowprobe_region_end('diagnostics')
    end if
  end do
  call flowprobe_region_end('time loop')

  call diffuse_read(sites)
  if (rank == 0) print '(a, f0.3)', 'heat ', total
  if (rank == 0 .and. size(sites) > 0) print '(2a, i0, a)', sites(1)%name, ' ran ', sites(1)%count, ' times'
  if (diffuse_exit(dynamics) + total_heat_exit(diagnostics) /= 0) error stop
  call mpi_finalize()

contains

  ! Sends a row to the rank that is `by` further on, and takes one from the other side.
  subroutine shift(sent, received, by)
    real(c_double), intent(in) :: sent(n)
    real(c_double), intent(out) :: received(n)
    integer, intent(in) :: by
    call mpi_sendrecv(sent, n, mpi_double_precision, modulo(rank + by, ranks), 0, &
                      received, n, mpi_double_precision, modulo(rank - by, ranks), 0, mpi_comm_world, mpi_status_ignore)
  end subroutine
end program model
