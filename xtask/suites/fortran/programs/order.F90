#include "check.h"

program order
  use check
  implicit none
  integer, save :: count[*] = 0
  integer :: i, stat
  character(60) :: message

  select case (chosen())
  case ('sync_all')
    do i = 1, 2000
      count[right] = i
      sync all
      CHECK(count == i)
      sync all (stat=stat, errmsg=message)
      CHECK(stat == 0)
    end do
  case ('sync_images'); call sync_images
  case ('bad_image_set'); call bad_image_set
  case ('atomics'); call atomics
  case ('spin_lock'); call spin_lock
  case ('locks'); call locks
  case ('lock_errors'); call lock_errors
  case ('critical')
    do i = 1, 500
      critical
        call increment(n)
      end critical
    end do
    sync all
    CHECK(count[n] == 500 * n)
  case ('events'); call events
  case ('waiting_is_cheap'); call waiting_is_cheap
  case ('random_init'); call random
  case default; error stop 98
  end select
  sync all
  print '(a)', 'ok'

contains

  ! gfortran 15 reads this image's own x in x[p] = x[p] + 1.
  subroutine increment(image)
    integer, intent(in) :: image
    integer :: old
    old = count[image]
    count[image] = old + 1
  end subroutine

  subroutine sync_images
    do i = 1, 300
      ! A token passes from each image to the next.
      if (me > 1) sync images (me - 1)
      count = merge(i, count[left] + 1, me == 1)
      if (me < n) sync images (me + 1)
      CHECK(count == i + me - 1)
      if (me == n) then
        sync images (*)
      else
        sync images ([n, me])
      end if
    end do
  end subroutine

  subroutine bad_image_set
    integer :: twice(2)
    twice = 1
    i = n + 1
    sync images (i, stat=stat, errmsg=message)
    CHECK(stat > 0 .and. index(message, 'there is no image') > 0)
    sync images (twice, stat=stat, errmsg=message)
    CHECK(stat > 0 .and. message == 'sync images: image 1 is listed twice')
    sync images (twice(2:1), stat=stat)
    CHECK(stat == 0)
  end subroutine

  subroutine atomics
    integer(atomic_int_kind), save :: a(5)[*] = [0, -1, 0, 0, 0]
    logical(atomic_logical_kind), save :: flag[*] = .false.
    integer :: old, tickets
    logical :: seen
    tickets = 0
    do i = 1, 1000
      call atomic_fetch_add(a(1)[n], 1, old)
      tickets = tickets + old
    end do
    call atomic_and(a(2)[1], not(2**me))
    call atomic_or(a(3)[1], 2**me)
    call atomic_xor(a(4)[1], 2**me + 1, stat=stat)
    call atomic_cas(a(5)[1], old, 0, me)
    call atomic_define(flag[right], .true.)
    call co_sum(tickets)
    CHECK(tickets == 500 * n * (1000 * n - 1) .and. stat == 0)
    call atomic_ref(seen, flag)
    CHECK(seen .and. a(2)[1] == not(a(3)[1]) .and. a(3)[1] == 2**(n + 1) - 2)
    CHECK(a(4)[1] == a(3)[1] + mod(n, 2) .and. (old == 0 .eqv. a(5)[1] == me))
  end subroutine

  subroutine spin_lock
    integer(atomic_int_kind), save :: turn[*] = 0
    integer :: now
    do i = 0, 199
      do
        call atomic_ref(now, turn[1])
        if (now == i * n + me - 1) exit
      end do
      sync memory
      call increment(1)
      sync memory
      call atomic_define(turn[1], now + 1)
    end do
    sync all
    CHECK(count[1] == 200 * n)
  end subroutine

  ! Their number is what the compiler passes as a size.
  subroutine locks
    type(lock_type), allocatable :: guards(:)[:]
    integer, allocatable :: counts(:)[:]
    integer :: round, k
    do round = 1, 2
      allocate (guards(100)[*])
      allocate (counts(100)[*], source=0)
      do i = 0, 999
        k = merge(100, mod(i, 100) + 1, i > 499)
        lock (guards(k)[n])
        stat = counts(k)[1]
        counts(k)[1] = stat + 1
        unlock (guards(k)[n])
      end do
      sync all
      CHECK(all(counts(:99)[1] == 5 * n) .and. counts(100)[1] == 505 * n)
      lock (guards(100))
      deallocate (guards, counts)
    end do
  end subroutine

  subroutine lock_errors
    type(lock_type), save :: guard[*]
    logical :: got
    lock (guard, acquired_lock=got)
    CHECK(got)
    lock (guard, stat=stat)
    CHECK(stat == stat_locked)
    sync all
    if (n > 1) then
      lock (guard[right], acquired_lock=got, stat=stat)
      CHECK(.not. got .and. stat == 0)
      unlock (guard[right], stat=stat)
      CHECK(stat == stat_locked_other_image)
    end if
    sync all
    unlock (guard)
    unlock (guard, stat=stat, errmsg=message)
    CHECK(stat == stat_unlocked .and. message == 'unlock: the lock is not locked')
  end subroutine

  subroutine events
    type(event_type), save :: full[*], empty[*]
    type(event_type), allocatable :: many(:)[:]
    integer :: posts
    do i = 1, 500
      count[right] = i
      event post (full[right])
      event wait (full)
      CHECK(count == i)
      event post (empty[left])
      event wait (empty)
    end do
    allocate (many(50)[*])
    event post (many(50)[1])
    event post (many(50)[1], stat=stat)
    if (me == 1) event wait (many(50), until_count=2 * n - 1)
    sync all
    call event_query(many(50), posts, stat)
    CHECK(posts == merge(1, 0, me == 1) .and. stat == 0)
  end subroutine

  subroutine waiting_is_cheap
    type(event_type), save :: go[*]
    type(lock_type), save :: guard[*]
    real :: before, after
    integer :: kind
    if (me == 1) lock (guard)
    do kind = 1, 4
      sync all
      if (kind == 2) call cpu_time(before)
      if (me == 1) then
        call nap(merge(50, 100, kind == 1))
        if (kind == 2) sync images (*)
        if (kind == 4) unlock (guard)
        do i = 2, merge(n, 0, kind == 3)
          event post (go[i])
        end do
      else if (kind == 2) then
        sync images (1)
      else if (kind == 3) then
        event wait (go)
      else if (kind == 4) then
        lock (guard[1])
        unlock (guard[1])
      end if
    end do
    call cpu_time(after)
    CHECK(after - before < 0.08)
  end subroutine

  subroutine random
    real(8) :: first, second, low, high
    logical :: repeatable, distinct
    do i = 0, 3
      repeatable = btest(i, 0)
      distinct = btest(i, 1)
      call random_init(repeatable, distinct)
      call random_number(first)
      call random_init(repeatable, distinct)
      call random_number(second)
      CHECK(first == second .eqv. repeatable)
      low = second
      high = second
      call co_min(low)
      call co_max(high)
      CHECK(low /= high .eqv. (distinct .and. n > 1))
      if (me == n) write (error_unit, '(l1, f19.16)') repeatable, first
    end do
  end subroutine
end program
