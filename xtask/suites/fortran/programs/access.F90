#include "check.h"

module statics
  implicit none
  integer :: initial(3)[*] = [7, 8, 9]
end module

program access
  use check
  use statics
  implicit none
  type point
    real(8) :: x(20)
    integer :: tag
  end type
  integer :: i

  select case (chosen())
  case ('initial_values')
    CHECK(all(initial(:)[n] == [7, 8, 9]))
  case ('scalars'); call scalars
  case ('sections'); call sections
  case ('strings'); call strings
  case ('between_images'); call between_images
  case ('allocation'); call allocation
  case ('reuse'); call reuse
  case ('dummies'); call dummies
  case ('records'); call records
  case ('bad_index'); call bad_index
  case ('child_process'); call child_process
  case default; error stop 98
  end select
  sync all
  print '(a)', 'ok'

contains

  subroutine scalars
    integer(1), save :: tiny[*]
    real(8), save :: wide[*]
    logical, save :: flag[*]
    integer, save :: grid[2, 0:*]
    real :: narrow
    tiny[right] = me
    wide[right] = me
    flag[right] = me == 1
    grid = 10 * me
    sync all
    narrow = wide[right]
    CHECK(tiny == left .and. wide == left .and. narrow == me .and. (flag .eqv. left == 1))
    CHECK((grid[2 - mod(n, 2), (n - 1) / 2] == 10 * n))
  end subroutine

  subroutine sections
    real(8), allocatable :: a(:, :)[:], got(:, :)
    real(8) :: start(0:299, 200)
    integer :: picks(3)
    start = reshape([(i, i = 1, size(start))], shape(start))
    allocate (a(0:299, 200)[*])
    a(:, :) = start * me
    picks = [9, 2, 5]
    sync all
    got = a(:, :)[right]
    CHECK(all(got == start * right))
    got = a(290:3:-7, ::5)[left]
    CHECK(all(got == start(290:3:-7, ::5) * left))
    CHECK(all(a(picks, 4)[left] == start(picks, 4) * left))
    sync all
    a(7, :)[right] = -start(8, :)
    a(100:200:2, 3)[right] = me
    sync all
    CHECK(all(a(7, :) == -start(8, :)) .and. all(a(100:200:2, 3) == left))
    CHECK(all(a(101:200:2, 3) == start(101:200:2, 3) * me))
  end subroutine

  subroutine strings
    character(6), save :: word[*], words(3)[*]
    character(4, 4), save :: wide[*]
    character(10) :: long
    character(2) :: short(3)
    word[right] = 'im' // achar(48 + me)
    words = ['first ', 'second', achar(48 + me) // 'third']
    wide = char(1000 + me, 4)
    sync all
    long = word[right]
    short = words(:)[right]
    CHECK(long == 'im' // achar(48 + me) .and. all(short == ['fi', 'se', achar(48 + right) // 't']))
    CHECK(wide[left] == char(1000 + left, 4))
  end subroutine

  subroutine between_images
    integer, save :: from(8)[*], to(8)[*]
    from = [(100 * me + i, i = 1, 8)]
    sync all
    to(1:4)[right] = from(8:2:-2)[left]
    to(5)[right] = from(1)[me]
    sync all
    CHECK(all(to(1:4) == 100 * (modulo(me - 3, n) + 1) + [8, 6, 4, 2]) .and. to(5) == 100 * left + 1)
    from(2:8)[me] = from(1:7)[me]
    CHECK(all(from(2:8) == [(100 * me + i, i = 1, 7)]))
  end subroutine

  subroutine allocation
    integer, allocatable :: a(:)[:], b(:)[:], one[:]
    integer(1), allocatable :: vast(:)[:]
    character(80) :: message
    integer :: stat
    allocate (a(-2:5)[*], one[*], source=me)
    call move_alloc(a, b)
    CHECK(.not. allocated(a) .and. b(-2)[right] == right .and. one[left] == left)
    allocate (vast(2_8**50)[*], stat=stat, errmsg=message)
    CHECK(stat > 0 .and. .not. allocated(vast))
    allocate (a(me)[*], stat=stat)
    CHECK(stat /= 0 .eqv. n > 1)
    deallocate (b, stat=stat)
    CHECK(stat == 0 .and. .not. allocated(b))
    allocate (b(0)[*])
  end subroutine

  ! Together these would not fit in any machine.
  subroutine reuse
    integer(1), allocatable :: a(:)[:]
    do i = 1, 300
      allocate (a(2_8**30 + i)[*])
      a(size(a))[right] = int(mod(i, 100), 1)
      sync all
      CHECK(a(size(a)) == mod(i, 100))
      deallocate (a)
    end do
  end subroutine

  subroutine dummies
    integer, save :: whole(10)[*]
    whole = [(100 * me + i, i = 1, 10)]
    sync all
    call write_section(whole(4:10:2))
    sync all
    CHECK(all(whole(5:9) == [100 * me + 5, -left, 100 * me + 7, -left, 100 * me + 9]))
  end subroutine

  subroutine write_section(part)
    integer :: part(:)[*]
    part(2:3)[right] = -me
  end subroutine

  subroutine records
    type(point), save :: points(50)[*]
    class(point), allocatable :: any(:)[:]
    type(point) :: got
    allocate (any(3)[*])
    do i = 1, 50
      points(i) = point(i * me, me)
    end do
    any(3)%tag = -me
    sync all
    got = points(40)[right]
    CHECK(all(got%x == 40 * right) .and. got%tag == right .and. any(3)[left]%tag == -left)
    sync all
    points(1)[right] = points(2)[me]
    points(3)[right]%x(4) = -1
    sync all
    CHECK(points(1)%x(20) == 2 * left .and. points(1)%tag == left .and. points(3)%x(4) == -1)
  end subroutine

  subroutine bad_index
    integer :: stat, value
    value = initial(1)[n + 1, stat=stat]
    CHECK(stat > 0)
    value = initial(1)[n, stat=stat]
    CHECK(stat == 0 .and. value == 7)
  end subroutine

  subroutine child_process
    integer :: status
    call execute_command_line('exit 5', exitstat=status)
    sync all
    CHECK(status == 5 .and. initial(2)[right] == 8)
  end subroutine
end program
