! Each program runs the case that its argument names. Every image that gets through prints "ok".
#define CHECK(condition) if (.not. (condition)) call wrong(__FILE__, __LINE__)

module check
  use iso_fortran_env
  implicit none
  integer :: me, n, left, right
contains
  character(40) function chosen()
    me = this_image()
    n = num_images()
    left = modulo(me - 2, n) + 1
    right = modulo(me, n) + 1
    call get_command_argument(1, chosen)
  end function

  subroutine wrong(file, line)
    character(*), intent(in) :: file
    integer, intent(in) :: line
    write (error_unit, '(a, i0, 3a, i0)') 'wrong on image ', me, ' at ', file, ':', line
    error stop 99
  end subroutine

  ! Computes, with no call to the runtime.
  subroutine work(seconds)
    real, intent(in) :: seconds
    integer(int64) :: start, now, rate
    call system_clock(start, rate)
    do
      call system_clock(now)
      if (now - start >= seconds * rate) exit
    end do
  end subroutine

  subroutine nap(milliseconds)
    integer, intent(in) :: milliseconds
    interface
      subroutine usleep(microseconds) bind(c)
        integer, value :: microseconds
      end subroutine
    end interface
    call usleep(1000 * milliseconds)
  end subroutine

  subroutine die()
    call kill(getpid(), 9)
  end subroutine
end module
