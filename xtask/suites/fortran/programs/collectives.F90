#include "check.h"

program collectives
  use check
  implicit none
  type pair
    real(8) :: r
    integer :: k
  end type
  type bag
    integer :: k
    real, allocatable :: list(:), table(:, :), never(:)
    integer, allocatable :: one
    character(3) :: words(2)
  end type
  integer :: i, total

  select case (chosen())
  case ('kinds'); call kinds
  case ('sizes'); call sizes
  case ('sections'); call sections
  case ('roots'); call roots
  case ('order'); call order
  case ('nan'); call nan
  case ('characters'); call characters
  case ('errmsg_by_value'); call errmsg_by_value
  case ('allocatable_components'); call allocatable_components
  case ('pointer_to_component'); call pointer_to_component
  case ('after_a_list'); call after_a_list
  case ('in_one_place'); call in_one_place
  case ('over_leftovers'); call litter; call over_leftovers
  case ('nested_components'); call nested_components
  case ('a string', 'strings', 'a class'); call lost_components
  case ('mismatch_with_stat'); call mismatch_with_stat
  case default; error stop 98
  end select
  print '(a)', 'ok'

contains

#define NUMBERS(T) block; T :: a(3), b(3), c(3), s; \
  a = [me, -me, 2]; b = a; c = a; s = me; \
  call co_sum(a); call co_min(b); call co_max(c); call co_broadcast(s, n); \
  good = good .and. all(a == [total, -total, 2 * n]) .and. all(b == [1, -n, 2]); \
  good = good .and. all(c == [n, -1, 2]) .and. s == n; end block

  subroutine kinds
    complex(4) :: z4
    complex(8) :: z8(2)
    integer(16) :: wide
    logical(1) :: flags(3)
    logical :: good
    total = n * (n + 1) / 2
    good = .true.
    NUMBERS(integer(1))
    NUMBERS(integer(2))
    NUMBERS(integer(4))
    NUMBERS(integer(8))
    NUMBERS(integer(16))
    NUMBERS(real(4))
    NUMBERS(real(8))
    CHECK(good)
    z4 = cmplx(me, -2 * me)
    z8 = [cmplx(me, 1, 8), cmplx(0, me, 8)]
    wide = 2_16**100 * me
    flags = [me == n, .false., me /= n]
    call co_sum(z4)
    call co_sum(z8)
    call co_sum(wide)
    call co_broadcast(flags, n)
    CHECK(z4 == cmplx(total, -2 * total) .and. wide == 2_16**100 * total)
    CHECK(z8(1) == cmplx(total, n, 8) .and. z8(2) == cmplx(0, total, 8))
    CHECK(flags(1) .and. .not. (flags(2) .or. flags(3)))
  end subroutine

  subroutine sizes
    integer, parameter :: lengths(*) = [0, 1, 5, 1000, 4097, 70001, 300007]
    real(8), allocatable :: a(:), shared(:)[:], ramp(:)
    integer :: k
    total = n * (n + 1) / 2
    do k = 1, size(lengths)
      allocate (shared(lengths(k))[*])
      ramp = [(i, i = 1, lengths(k))]
      a = ramp * me
      shared(:) = a
      call co_sum(a)
      call co_max(shared)
      CHECK(all(a == ramp * total) .and. all(shared == ramp * n))
      a = ramp + me
      shared(:) = a
      call co_broadcast(a, mod(k, n) + 1)
      call co_broadcast(shared, n)
      CHECK(all(a == ramp + mod(k, n) + 1) .and. all(shared == ramp + n))
      shared(:) = ramp * me
      call co_sum(shared(2::3))
      CHECK(all(shared(2::3) == ramp(2::3) * total) .and. all(shared(::3) == ramp(::3) * me))
      deallocate (shared)
    end do
  end subroutine

  subroutine sections
    integer :: a(40, 30, 20), start(40, 30, 20), expected(40, 30, 20), flat(7, 3)
    total = n * (n + 1) / 2
    start = reshape([(i, i = 1, size(a))], shape(a))
    a = start * me
    expected = a
    expected(39:2:-3, :, ::2) = start(39:2:-3, :, ::2) * total
    call co_sum(a(39:2:-3, :, ::2))
    CHECK(all(a == expected))
    a = start * me
    expected = a
    expected(5, :, 7) = start(5, :, 7) * n
    call co_broadcast(a(5, :, 7), n)
    call co_max(a(5:4, :, :))
    CHECK(all(a == expected))
    ! Elements match by index, whatever the layout on each image.
    flat = start(:7, :3, 1) * me
    a(14:2:-2, 2, 4:6) = flat
    if (me == 1) then
      call co_sum(flat)
    else
      call co_sum(a(14:2:-2, 2, 4:6))
      flat = a(14:2:-2, 2, 4:6)
    end if
    CHECK(all(flat == start(:7, :3, 1) * total))
  end subroutine

  subroutine roots
    real :: small, large(20000)
    integer :: root, stat
    do root = 1, n
      small = me
      large = [(i + me, i = 1, size(large))]
      stat = -1
      call co_sum(small, result_image=root, stat=stat)
      call co_min(large, result_image=root)
      CHECK(stat == 0)
      CHECK(me /= root .or. small == n * (n + 1) / 2)
      CHECK(me /= root .or. (large(1) == 2 .and. large(20000) == 20001))
      small = me
      call co_broadcast(small, root, stat=stat)
      CHECK(small == root .and. stat == 0)
    end do
  end subroutine

  pure real(8) function term(image)
    integer, intent(in) :: image
    term = merge(1d16 * (2 - mod(image, 4)), 1d0 * image, mod(image, 2) == 1)
  end function

  recursive real(8) function tree(first, count) result(sum)
    integer, intent(in) :: first, count
    integer :: half
    sum = term(first)
    if (count == 1) return
    half = 2**(31 - leadz(count - 1))
    sum = (tree(first, half)) + (tree(first + half, count - half))
  end function

  subroutine order
    real(8) :: small, large(30000)
    small = term(me)
    large = term(me)
    call co_sum(small)
    call co_sum(large)
    CHECK(small == tree(1, n) .and. all(large == small))
  end subroutine

  subroutine nan
    use ieee_arithmetic
    real :: low, high
    do i = 1, n
      low = merge(ieee_value(low, ieee_quiet_nan), real(me), me == i)
      high = low
      call co_min(low)
      call co_max(high)
      CHECK(ieee_is_nan(low) .and. ieee_is_nan(high))
    end do
  end subroutine

  ! Code points 255 + image put the first image lowest, and the bytes of kind 4 would not.
  subroutine characters
    character(8) :: low(2), high(2)
    character(2, 4) :: wide_low, wide_high
    character(0) :: none
    character(:), allocatable :: long
    low = ['ab' // achar(100 + me), 'z' // achar(200 - me) // 'q']
    high = low
    wide_low = 4_'x' // char(254 + me, 4)
    wide_high = wide_low
    long = repeat('.', 50000) // achar(64 + me)
    call co_min(low)
    call co_max(high)
    call co_min(wide_low)
    call co_max(wide_high)
    call co_max(none)
    call co_broadcast(none, 1)
    call co_max(long)
    CHECK(low(1) == 'abe' .and. low(2) == 'z' // achar(200 - n) // 'q')
    CHECK(high(1) == 'ab' // achar(100 + n) .and. high(2) == 'z' // achar(199) // 'q')
    CHECK(wide_low == 4_'x' // char(255, 4) .and. wide_high == 4_'x' // char(254 + n, 4))
    CHECK(long == repeat('.', 50000) // achar(64 + n))
    wide_low = char(1000 + me, 4)
    call co_broadcast(wide_low, n)
    CHECK(wide_low == char(1000 + n, 4))
  end subroutine

#define WITH(MESSAGE) MESSAGE = 'untouched'; narrow = achar(64 + me) // achar(99 - me); \
  wide = char(254 + me, 4); call co_max(narrow, stat=stat, errmsg=MESSAGE); \
  call co_max(wide, stat=stat, errmsg=MESSAGE); call co_sum(stat, errmsg=MESSAGE); \
  good = good .and. stat == 0 .and. narrow == achar(64 + n) // achar(99 - n); \
  good = good .and. wide == char(254 + n, 4) .and. MESSAGE(:4) == 'unto'

  subroutine errmsg_by_value
    character(12) :: narrow
    character(3, 4) :: wide
    character(5) :: one_register
    character(14) :: two_registers
    character(200) :: on_the_stack
    character(:), allocatable :: by_reference
    integer :: stat
    logical :: good
    good = .true.
    WITH(one_register)
    WITH(two_registers)
    WITH(on_the_stack)
    WITH(by_reference)
    CHECK(good)
  end subroutine

  ! Leaves descriptors with a span of 16 on the stack, where the next ones will be.
  subroutine soil
    type(pair), target :: pairs(3)
    complex(8) :: z(4)
    pairs = pair(1, 2)
    z = 1
    call co_broadcast(pairs, 1)
    call co_sum(z(1:3))
  end subroutine

  subroutine allocatable_components
    type(bag) :: b
    real(8) :: other(6)
    integer :: round
    do round = 1, 2
      b%k = me
      b%list = [(i * me, i = 1, 9)]
      b%table = reshape([(i + me, i = 1, 6)], [2, 3])
      b%one = -me
      b%words = ['a' // achar(48 + me), 'b' // achar(48 + me)]
      other = me
      call soil
      call co_sum(other(1:5))
      call co_broadcast(b, n)
      CHECK(b%k == n .and. b%one == -n .and. .not. allocated(b%never))
      CHECK(all(b%list == [(i * n, i = 1, 9)]) .and. b%table(2, 3) == 6 + n)
      CHECK(b%words(1) == 'a' // achar(48 + n) .and. b%words(2) == 'b' // achar(48 + n))
    end do
  end subroutine

  subroutine pointer_to_component
    type(pair), target :: pairs(5)
    real(8), pointer :: r(:)
    integer, pointer :: k(:)
    pairs = [(pair(i * me, -i * me), i = 1, 5)]
    r => pairs%r
    k => pairs%k
    call co_sum(r)
    CHECK(all(pairs%r == [(i * n * (n + 1) / 2, i = 1, 5)]) .and. pairs(5)%k == -5 * me)
    pairs%r = me
    call co_broadcast(k, n)
    CHECK(all(pairs%k == [(-i * n, i = 1, 5)]) .and. all(pairs%r == me))
  end subroutine

  ! The runtime never sees the descriptor of what is written, and the component's might take its place.
  subroutine after_a_list
    type mixed
      integer :: fixed(6), next(6)
      real, allocatable :: list(:)
    end type
    type(mixed) :: m
    real(8) :: other(6)
    character(200) :: text
    other = me
    m = mixed([(i * me, i = 1, 6)], [(-i * me, i = 1, 6)], [(1.0 * me, i = 1, 50)])
    write (text, *) other(1:5)
    call co_broadcast(m, n)
    CHECK(all(m%fixed == [(i * n, i = 1, 6)]) .and. all(m%next == -m%fixed) .and. all(m%list == n))
  end subroutine

  ! A small allocation has room for this pointer's elements, but also for a component's.
  subroutine in_one_place
    type two
      integer :: first, second
    end type
    type(two), allocatable, target :: x(:)
    integer, pointer :: p(:)
    integer :: stat
    x = [(two(i * me, me), i = 1, 3)]
    p => x%first
    call co_broadcast(p, n, stat=stat)
    CHECK(stat == 0 .and. all(x%first == [1, 2, 3] * n) .and. all(x%second == me))
    x%first = me
    call co_broadcast(p, n)
    CHECK(all(x%first == n) .and. all(x%second == me))
  end subroutine

  ! Fills the stack with what a pointer's descriptor has for its offset and, 24 bytes on, its span.
  subroutine litter
    !GCC$ attributes noinline :: litter
    integer(8), volatile :: words(2, 2000)
    words(1, :) = 8
    words(2, :) = -1
  end subroutine

  subroutine over_leftovers
    !GCC$ attributes noinline :: over_leftovers
    type mixed
      integer :: fixed(6)
      real, pointer :: gap(:)
      real, allocatable :: list(:)
    end type
    type(mixed) :: m
    m%fixed = [(i * me, i = 1, 6)]
    m%list = [(1.0 * i * me, i = 1, 50)]
    call co_broadcast(m, n)
    CHECK(all(m%fixed == [(i * n, i = 1, 6)]) .and. all(m%list == [(i * n, i = 1, 50)]))
  end subroutine

  subroutine nested_components
    type inner
      integer, allocatable :: list(:)
    end type
    type, extends(inner) :: outer
      type(inner) :: one, two(2)
      type(pair) :: plain, plains(2)
      type(inner), allocatable :: many(:)
      character(:), allocatable :: unused
    end type
    type(outer) :: o
    integer, allocatable :: padding(:)
    ! No two images have the same addresses.
    allocate (padding(1000 * me), o%many(3))
    o%list = [me, 1]
    o%one%list = [me, 2]
    do i = 1, 3
      o%two(min(i, 2))%list = [me, 3]
      o%many(i)%list = [me, -i]
    end do
    o%plain = pair(me, 4)
    o%plains = pair(5, me)
    call co_broadcast(o, n)
    CHECK(all([o%list, o%one%list, o%two(2)%list, o%many(3)%list] == [n, 1, n, 2, n, 3, n, -3]))
    CHECK(o%plain%r == n .and. all(o%plains%k == n))
  end subroutine

  subroutine lost_components
    type holder
      character(:), allocatable :: string, strings(:)
      class(pair), allocatable :: any
    end type
    type(holder) :: h
    if (chosen() == 'a string') h%string = achar(48 + me)
    if (chosen() == 'strings') allocate (character(2) :: h%strings(2))
    if (chosen() == 'a class') allocate (h%any)
    call co_broadcast(h, n)
  end subroutine

  subroutine mismatch_with_stat
    integer :: a(3), stat
    a = me
    call co_sum(a(:merge(2, 3, me == n)), stat=stat)
    CHECK((stat /= 0 .eqv. n > 1) .and. all(a == me))
    call co_broadcast(a, n + 1, stat=stat)
    CHECK(stat /= 0 .and. all(a == me))
    call co_max(a, stat=stat)
    CHECK(stat == 0 .and. all(a == n))
  end subroutine
end program
