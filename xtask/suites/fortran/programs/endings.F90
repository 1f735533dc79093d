#include "check.h"

! The last image is the one that ends early, in the way that the second argument names.
program endings
  use check
  implicit none
  type(event_type), save :: go[*]
  type(lock_type), save :: guard[*]
  integer, save :: mine[*]
  character(40) :: how
  character(80) :: message
  integer :: i, stat, expected, a(3)
  type(team_type) :: team

  call get_command_argument(2, how)
  expected = merge(stat_stopped_image, stat_failed_image, how == 'stop' .or. how == 'exit')
  mine = this_image()
  a = 1
  sync all
  select case (chosen())
  case ('others finish')
    print '(a)', 'begun'
    call leave
    call nap(merge(1300, 50, how == 'stop 3' .or. how == 'fail'))
  case ('barriers'); call barriers
  case ('images')
    call leave
    sync images (*, stat=stat, errmsg=message)
    CHECK(stat == expected .and. index(message, 'image ' // achar(48 + n)) > 0)
    sync images ([(i, i = 1, n - 1)], stat=stat)
    CHECK(stat == 0)
  case ('lock')
    if (me == n) lock (guard[1])
    sync all
    call leave
    if (me == 1) lock (guard, stat=stat)
    CHECK(me /= 1 .or. stat == expected)
    if (me == 1 .and. expected == stat_failed_image) lock (guard)
  case ('event')
    call leave
    if (me == 1) event wait (go, stat=stat)
    CHECK(me /= 1 .or. stat == expected)
    sync all (stat=stat)
    ! An image that has ended does not spoil a wait that another can still end.
    if (me == 2) call nap(30)
    if (me == 2) event post (go[1])
    if (me == 1 .and. n > 2) event wait (go)
  case ('memory'); call memory
  case ('other team')
    form team (merge(2, 1, me == n), team)
    change team (team)
      call leave
      call nap(10)
      call co_sum(a)
    end team
    CHECK(all(a == n - 1))
  case ('new team'); call new_team
  case ('mid call'); call mid_call
  case ('no stat')
    print '(a)', 'begun'
    sync all
    call leave
    sync all
  case ('computing')
    print '(a)', 'begun'
    sync all
    call leave
    call work(100.0)
  case ('shape'); call co_sum(a(:merge(2, 3, me == n)))
  case ('operation')
    if (me == n) call co_max(a)
    if (me /= n) sync all
  case ('type')
    if (me == n) call co_sum(a(1))
    if (me /= n) call co_sum(spare_real())
  case ('root'); call co_broadcast(a, me)
  case ('deadlock')
    if (me == n) event wait (go)
    if (me /= n) sync images (n)
  case ('no such image'); mine[n + 1] = 0
  case default; error stop 98
  end select
  print '(a)', 'ok'

contains

  function spare_real() result(p)
    real, pointer :: p
    allocate (p, source=1.0)
  end function

  subroutine leave
    integer, pointer, volatile :: nowhere
    if (me /= n) return
    select case (how)
    case ('stop'); stop
    case ('stop 3'); stop 3
    case ('stop text'); stop 'enough'
    case ('exit'); call exit(0)
    case ('fail'); fail image
    case ('kill'); call die
    case ('error stop 7'); error stop 7
    case ('error stop text'); error stop 'broken'
    case ('runtime error'); read (how, *) i
    case ('crash')
      nowhere => null()
      nowhere = 1
    end select
  end subroutine

  subroutine barriers
    integer, allocatable :: gone(:)
    integer(8), allocatable :: other(:)
    call leave
    do i = 1, 20
      mine = i
      sync all (stat=stat, errmsg=message)
      CHECK(stat == expected .and. index(message, 'image ' // achar(48 + n) // ' has') > 0)
      CHECK(mine[mod(me, n - 1) + 1] == i)
      call co_sum(a, stat=stat)
      CHECK(stat == expected)
      call co_broadcast(a, merge(n, 1, i > 10), stat=stat)
      CHECK(stat == expected)
      a = 1
    end do
    if (expected == stat_stopped_image) then
      gone = stopped_images()
      other = failed_images(kind=8)
    else
      gone = failed_images()
      other = stopped_images(kind=8)
    end if
    CHECK(size(gone) == 1 .and. all(gone == n) .and. size(other) == 0)
    CHECK(image_status(n) == expected .and. image_status(1) == 0)
    CHECK(this_image() == me .and. num_images() == n)
    sync all (stat=stat)
  end subroutine

  subroutine memory
    integer, allocatable, save :: before(:)[:], after(:)[:]
    allocate (before(2)[*])
    call leave
    allocate (after(2)[*], stat=stat)
    CHECK(stat == expected)
    deallocate (before, stat=stat)
    CHECK(stat == expected)
    i = mine[n, stat=stat]
    CHECK(merge(stat == 0 .and. i == n, stat == expected, expected == stat_stopped_image))
    call atomic_add(mine[n], 0, stat)
    CHECK(stat == merge(0, expected, expected == stat_stopped_image))
  end subroutine

  subroutine new_team
    call leave
#if __GNUC__ > 15
    form team (1, team, stat=stat)
    CHECK(stat == expected)
    change team (team)
      call co_sum(a)
      CHECK(all(a == n - 1) .and. num_images() == n - 1)
    end team
#endif
  end subroutine

  ! It dies in a barrier that some will have finished and others not.
  subroutine mid_call
    if (me == n) call alarm(1, die)
    if (me == 1) call nap(1200)
    do i = 1, 5
      mine = i
      sync all (stat=stat)
      CHECK(mine[mod(me, n - 1) + 1] >= i)
    end do
    CHECK(stat == stat_failed_image)
  end subroutine
end program
