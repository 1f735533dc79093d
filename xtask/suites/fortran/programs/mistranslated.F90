! Accesses that gfortran gets right, and behind the macros their neighbours that it gets wrong.
module kinds_of_box
  type shared
    integer, pointer :: p(:)
    integer, allocatable :: list(:)
    integer :: k
  end type
contains
  subroutine peek(e)
    integer :: e(3)[*]
    print *, e(2)[1]
  end subroutine
end module

program mistranslated
  use kinds_of_box
  type last
    integer :: k
    integer, pointer :: p(:)
  end type
  type local
    integer, pointer :: p(:)
    integer :: k
  end type
  type(shared) :: a[*], copy
  type(last) :: b[*]
  type(local) :: c[*]
  integer :: row(9)[*], k

#if defined(WRONG)
  call peek(row(4:6))
  copy = a[1]
  k = c[1]%k + row(row(1)[1])[1]
  row(1)[1] = row(2)[1] + 1
#elif defined(ATOMIC)
  call atomic_add(a[1]%list(2), 1)
#endif
  call peek(row)
  call peek(row(1:3))
  if (allocated(a[1]%list)) copy%list = a[1]%list
  k = a[1]%k + b[1]%p(row(1))
  row(1)[1] = row(2)[1]
  row(1)[1] = row(2) + 1
  call atomic_add(row(2)[1], 1)
end program
