! Times coarray operations on request, under any runtime. crates/cli/src/bench/serve.rs describes
! the lines that pass to and fro, and method.rs beside it gives the reason for each step.
module cases
  implicit none
  integer, parameter :: loop_timed_bytes = 1024
  character(16), parameter :: names(*) = [character(16) :: 'co_sum', 'co_max', 'co_reduce', &
    'sync_all', 'sync_images', 'co_broadcast', 'strided_co_sum', 'put', 'get', 'strided_put', &
    'strided_get']
  enum, bind(c)
    enumerator :: sums = 1, maxima, reduces, barriers, greetings, broadcasts, strided_sums, &
      puts, gets, strided_puts, strided_gets
  end enum

  integer :: me, n, left, right, neighbours(2), distinct
  integer :: operation, length, stride, root
  real(8) :: number
  real(8), allocatable :: array(:), window(:)[:]
contains
  pure real(8) function add(a, b)
    real(8), intent(in) :: a, b
    add = a + b
  end function
end module

program race
  use iso_fortran_env, only: atomic_int_kind, output_unit
  use cases
  implicit none
  interface
    subroutine usleep(microseconds) bind(c)
      integer, value :: microseconds
    end subroutine
  end interface
  integer(atomic_int_kind) :: asked[*]
  character(32) :: name, version
  integer :: bytes, served, seen, status, image
  real(8) :: seconds

  me = this_image()
  n = num_images()
  left = modulo(me - 2, n) + 1
  right = modulo(me, n) + 1
  neighbours = [left, right]
  distinct = merge(1, 2, left == right)
  asked = 0
  served = 0
  call get_command_argument(1, version)
  sync all
  if (me == 1) print '(a, i0, 1x, a)', 'ready ', n, trim(version)
  do
    served = served + 1
    if (me == 1) then
      flush (output_unit)
      read (*, *, iostat=status) name, bytes, seconds
      operation = merge(findloc(names, name, 1), 0, status == 0)
      do image = 2, n
        call atomic_define(asked[image], served)
      end do
    end if
    ! A runtime may spin in a collective, and another contender is being timed.
    do while (me > 1)
      call atomic_ref(seen, asked)
      if (seen == served) exit
      call usleep(5000)
    end do
    call co_broadcast(operation, 1)
    if (operation == 0) exit
    call co_broadcast(bytes, 1)
    call co_broadcast(seconds, 1)
    call measure(bytes, seconds)
  end do

contains

  ! The input of an image for the current call is this, plus each element's index.
  real(8) function first(image)
    integer, intent(in) :: image
    first = number + 1000 * image
  end function

  subroutine prepare
    root = merge(1, root + 1, root == n)
    if (length == 0) return
    ! With no barrier between calls, a get must not see its source change.
    if ((operation == gets .or. operation == strided_gets) .and. 8 * length <= loop_timed_bytes) return
    number = number + 1
    select case (operation)
    case (gets, strided_gets)
      sync all
      call rewrite(window, stride)
    case (broadcasts)
      if (me == root) call rewrite(array, 1)
    case (strided_sums)
      call rewrite(array, stride)
    case default
      call rewrite(array, 1)
    end select
  end subroutine

  subroutine rewrite(values, step)
    real(8), intent(inout) :: values(*)
    integer, intent(in) :: step
    real(8) :: start
    integer :: i
    start = first(me)
    do i = 1, length
      values(step * (i - 1) + 1) = start + i
    end do
  end subroutine

  subroutine run_scalar
    select case (operation)
    case (sums); call co_sum(array(1))
    case (maxima); call co_max(array(1))
    case (reduces); call co_reduce(array(1), add)
    case (broadcasts); call co_broadcast(array(1), root)
    case (puts); window(1)[right] = array(1)
    case (gets); array(1) = window(1)[right]
    end select
  end subroutine

  subroutine run
    if (length == 1 .and. stride == 1) then
      call run_scalar
      return
    end if
    select case (operation)
    case (sums); call co_sum(array)
    case (maxima); call co_max(array)
    case (reduces); call co_reduce(array, add)
    case (barriers); sync all
    case (greetings); sync images (neighbours(:distinct))
    case (broadcasts); call co_broadcast(array, root)
    case (strided_sums); call co_sum(array(::2))
    case (puts); window(:)[right] = array
    case (gets); array(:) = window(:)[right]
    case (strided_puts); window(::2)[right] = array
    case (strided_gets); array(:) = window(::2)[right]
    end select
  end subroutine

  subroutine verify
    real(8) :: expected, found
    integer :: i
    sync all
    do i = 1, length
      found = array(i)
      select case (operation)
      case (sums, reduces, strided_sums)
        expected = n * (number + i) + 500 * n * (n + 1)
        found = array(stride * (i - 1) + 1)
      case (maxima); expected = first(n) + i
      case (broadcasts); expected = first(root) + i
      case (puts, strided_puts)
        expected = first(left) + i
        found = window(stride * (i - 1) + 1)
      case default; expected = first(right) + i
      end select
      if (found /= expected) error stop 'a wrong result'
    end do
  end subroutine

  real(8) function now()
    integer(8) :: count, rate
    call system_clock(count, rate)
    now = real(count, 8) / rate
  end function

  ! Makes that many calls, and gives the seconds that count.
  real(8) function time_calls(calls) result(seconds)
    integer(8), intent(in) :: calls
    integer(8) :: i
    real(8) :: start
    seconds = 0
    if (8 * length <= loop_timed_bytes) then
      sync all
      start = now()
      do i = 1, calls
        call prepare
        call run
      end do
      seconds = now() - start
      return
    end if
    do i = 1, calls
      call prepare
      sync all
      start = now()
      call run
      seconds = seconds + now() - start
    end do
  end function

  subroutine measure(bytes, seconds)
    integer, intent(in) :: bytes
    real(8), intent(in) :: seconds
    real(8) :: spent, start, batch
    integer(8) :: calls
    integer :: i
    length = bytes / 8
    stride = merge(2, 1, any(operation == [strided_sums, strided_puts, strided_gets]))
    allocate (array(merge(stride, 1, operation == strided_sums) * length), window(stride * length)[*])
    number = 0
    root = 1
    array = 0
    window(:) = [(first(me) + (i - 1) / stride + 1, i = 1, size(window))]
    spent = 0
    calls = n
    do while (spent < seconds / 4)
      calls = 2 * calls
      start = now()
      batch = time_calls(calls)
      batch = now() - start
      call co_max(batch)
      spent = spent + batch
    end do
    calls = n * ceiling(max(seconds / batch * calls, 6d0) / n, 8)
    spent = time_calls(calls)
    call verify
    call co_max(spent)
    deallocate (array, window)
    if (me == 1) print '(a, g0, 1x, i0)', 'timed ', spent / calls, calls
  end subroutine
end program
