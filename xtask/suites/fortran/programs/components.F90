#include "check.h"

! gfortran lays out a type of the main program in two ways, one of them for its accessors.
module boxes_and_leaves
  implicit none
  type leaf
    integer, allocatable :: values(:)
  end type
  type wide
    real(8) :: x(30)
  end type
  type vast
    integer :: x(150001)
  end type
  type box
    real(8), allocatable :: list(:)
    integer, allocatable :: one
    type(leaf), allocatable :: leaves(:)
    real(8), pointer :: p(:) => null(), table(:, :) => null()
    integer, pointer :: scalar => null()
    type(wide), pointer :: large => null()
    type(vast), pointer :: most => null()
    character(5), pointer :: word => null()
  end type
  type aim
    integer, pointer :: p(:)
  end type
  type outer
    type(aim) :: inner
  end type
end module

program components
  use check
  use boxes_and_leaves
  implicit none
  type(box), save :: b[*]
  real(8), target, save :: static(6)
  integer :: i

  select case (chosen())
  case ('uneven'); call uneven
  case ('one_image_alone'); call one_image_alone
  case ('nested'); call nested
  case ('ordinary_procedures'); call ordinary_procedures
  case ('stack_heap_and_static'); call stack_heap_and_static
  case ('scalar_pointers'); call scalar_pointers
  case ('vast_scalars'); call vast_scalars
  case ('retargeting'); call retargeting
  case ('hidden_pointer'); call hidden_pointer
  case ('many_records'); call many_records
  case ('busy_owner'); call busy_owner
  case ('function_in_subscript'); call function_in_subscript
  case ('late_reader'); call late_reader
  case ('halo'); call halo
  case ('stopped_owner'); call stopped_owner
  case default; error stop 98
  end select
  print '(a)', 'ok'

contains

  subroutine uneven
    real(8), allocatable :: got(:)
    allocate (b%list(0:1000 * me), b%one)
    b%list = [(i + me, i = 0, 1000 * me)]
    b%one = me
    sync all
    got = b[right]%list
    CHECK(size(got) == 1000 * right + 1 .and. b[left]%one == left)
    CHECK(all(got == [(i + right, i = 0, 1000 * right)]))
    sync all
    b[right]%list(1:3) = -[1, 2, 3] * me
    b[right]%one = 0
    sync all
    CHECK(all(b%list(1:3) == -[1, 2, 3] * left) .and. b%one == 0)
    deallocate (b%list, b%one)
  end subroutine

  subroutine one_image_alone
    integer, allocatable :: later(:)[:]
    type(box), allocatable :: boxes(:)[:]
    type(box), allocatable :: single[:]
    type(box), save :: fixed(2)[*]
    allocate (boxes(2:3)[*], single[*])
    if (me == 1) allocate (single%list(1), fixed(2)%list(1))
    if (me == n) b%list = [1, 2]
    if (me == n) b%list = [1, 2, 3]
    if (me == 1) allocate (boxes(3)%list(5))
    allocate (later(2)[*], source=me)
    CHECK(allocated(b[right]%list) .eqv. right == n)
    CHECK(allocated(boxes(3)[right]%list) .eqv. right == 1)
    CHECK(allocated(single[right]%list) .eqv. right == 1)
    CHECK(allocated(fixed(2)[right]%list) .eqv. right == 1)
    CHECK(b[n]%list(3) == 3 .and. later(2)[left] == left .and. .not. allocated(boxes(2)[1]%list))
    sync all
  end subroutine

  subroutine nested
    allocate (b%leaves(me + 1))
    do i = 1, me + 1
      allocate (b%leaves(i)%values(i), source=10 * me + i)
    end do
    sync all
    CHECK(b[right]%leaves(right + 1)%values(2) == 11 * right + 1)
    sync all
  end subroutine

  subroutine resize(list, length)
    real(8), allocatable, intent(inout) :: list(:)
    integer, intent(in) :: length
    list = [(i * me, i = 1, length)]
  end subroutine

  subroutine drop(list)
    real(8), allocatable, intent(inout) :: list(:)
    deallocate (list)
  end subroutine

  ! These know of no coarray, and so use malloc, realloc and free.
  subroutine ordinary_procedures
    call resize(b%list, 3)
    sync all
    CHECK(b[right]%list(3) == 3 * right .and. allocated(b[left]%list))
    sync all
    deallocate (b%list)
    allocate (b%list(2))
    call resize(b%list, 500)
    sync all
    CHECK(b[right]%list(500) == 500 * right)
    sync all
    call drop(b%list)
    sync all
    CHECK(.not. allocated(b[right]%list))
    sync all
  end subroutine

  subroutine stack_heap_and_static
    real(8), target :: stack(6)
    real(8), allocatable, target :: heap(:), table(:, :)
    real(8), allocatable :: got(:, :)
    allocate (heap(100000))
    call exchange(stack)
    call exchange(heap)
    call exchange(static)
    call exchange(heap(90:10:-9))
    table = reshape([(i * me, i = 1, 12)], [3, 4])
    b%table => table
    sync all
    got = b[left]%table(2:, ::3)
    CHECK(all(got == reshape([2, 3, 11, 12] * left, [2, 2])))
    sync all
  end subroutine

  subroutine exchange(own)
    real(8), target :: own(:)
    real(8), allocatable :: got(:)
    real(8) :: three(3)
    own = [(i * me, i = 1, size(own))]
    b%p => own
    sync all
    got = b[right]%p
    three = b[left]%p(1:5:2)
    CHECK(all(got == [(i * right, i = 1, size(own))]) .and. all(three == [1, 3, 5] * left))
    CHECK(b[left]%p(4) == 4 * left)
    sync all
    b[right]%p(:) = -got
    b[right]%p(2) = me
    sync all
    CHECK(own(2) == left .and. own(size(own)) == -size(own) * me)
    sync all
    b[right]%p(3:4) = b[left]%p(5:6)
    sync all
    CHECK(own(4) == -6 * (modulo(me - 3, n) + 1))
  end subroutine

  subroutine scalar_pointers
    integer, target :: number
    type(wide), target :: large(2)
    character(5), target :: word
    type(box), save :: pair(2)[*]
    character(8) :: got
    number = me
    large = [wide(me), wide(0)]
    word = 'from' // achar(48 + me)
    b%scalar => number
    b%word => word
    pair(1)%large => large(1)
    pair(2)%large => large(2)
    sync all
    got = b[right]%word
    CHECK(b[right]%scalar == right .and. got == 'from' // achar(48 + right))
    pair(2)[right]%large = pair(1)[left]%large
    sync all
    b[right]%word = 'to'
    sync all
    CHECK(all(large(2)%x == modulo(me - 3, n) + 1) .and. word == 'to')
  end subroutine

  ! The compiler does not give their size. Each pair of images is tried, an image with itself too.
  subroutine vast_scalars
    type(box), save :: pair(2)[*]
    type(vast), allocatable, target :: own(:)
    integer :: from, to
    allocate (own(2))
    own(1)%x = [(i * me, i = 1, size(own(1)%x))]
    pair(1)%most => own(1)
    pair(2)%most => own(2)
    do from = 1, min(n, 3)
      do to = 1, min(n, 3)
        own(2)%x = 0
        sync all
        if (me == 1) pair(2)[to]%most = pair(1)[from]%most
        if (me == 1) pair(1)[to]%most = pair(1)[to]%most
        sync all
        CHECK(all(own(2)%x == [(merge(i * from, 0, me == to), i = 1, size(own(2)%x))]))
      end do
    end do
  end subroutine

  subroutine retargeting
    real(8), target :: own(2)
    integer :: round
    do round = 1, 3
      allocate (b%p(2))
      b%p = me
      sync all
      CHECK(b[right]%p(2) == right)
      sync all
      deallocate (b%p)
      own = -me
      b%p => own
      sync images (*)
      CHECK(b[right]%p(2) == -right)
      sync all
    end do
  end subroutine

  ! The compiler does not register a pointer that lies within another component.
  subroutine hidden_pointer
    type(outer), allocatable :: a(:)[:]
    integer, target :: own(2)
    integer :: last
    own = [me, -me]
    do i = 5, 0, -1
      last = 3 * 7**i
      allocate (a(last)[*])
      a(last)%inner%p => own
      sync all
      CHECK(a(last)[right]%inner%p(2) == -right)
      deallocate (a)
    end do
  end subroutine

  ! The first accesses are errands, and the rest direct, once the whole has been searched.
  subroutine many_records
    type(wide), allocatable :: a(:)[:]
    allocate (a(5000)[*])
    a = [(wide(i * me), i = 1, size(a))]
    sync all
    do i = 1, size(a), 7
      CHECK(a(i)[right]%x(30) == i * right)
      a(i)[right]%x(1) = -i
    end do
    sync all
    CHECK(all(a(::7)%x(1) == [(-i, i = 1, size(a), 7)]))
  end subroutine

  ! The owner is in no call to the runtime, and goes on only once it has been written to.
  subroutine busy_owner
    integer, target, volatile :: own
    own = 0
    b%scalar => own
    sync all
    if (me == n) b[1]%scalar = 1
    do while (me == 1 .and. own == 0)
    end do
    sync all
  end subroutine

  ! Deallocation waits for all images, even for one that has no component to free.
  subroutine late_reader
    type(box), allocatable :: boxes(:)[:]
    allocate (boxes(2)[*])
    if (me /= 2) allocate (boxes(2)%list(3), source=1d0 * me)
    sync all
    if (me == n) call nap(20)
    CHECK(boxes(2)[1]%list(3) == 1)
  end subroutine

  function odd(count)
    integer, intent(in) :: count
    integer :: odd(count)
    odd = [(2 * i - 1, i = 1, count)]
  end function

  ! The accessor, which runs on the owner, has to fetch the subscripts from the caller.
  subroutine function_in_subscript
    static = [(i * me, i = 1, 6)]
    b%p => static
    sync all
    CHECK(all(b[right]%p(odd(3)) == [1, 3, 5] * right))
    sync all
  end subroutine

  subroutine halo
    real(8), target :: cells(0:11)
    integer :: step
    cells = me
    b%p => cells
    do step = 1, 300
      sync all
      cells(0) = b[left]%p(10)
      b[left]%p(11) = cells(1)
      sync all
      CHECK(cells(0) == left + step - 1 .and. cells(11) == right + step - 1)
      cells(1:10) = cells(1:10) + 1
    end do
  end subroutine

  subroutine stopped_owner
    static = me
    b%p => static
    sync all
    do while (me == n .and. size(stopped_images()) < n - 1)
      call nap(1)
    end do
    CHECK(me /= n .or. b[1]%p(6) == 1)
  end subroutine
end program
