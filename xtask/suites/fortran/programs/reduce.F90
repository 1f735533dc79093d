#include "check.h"

! Each operator weighs its operands differently, so that a swap or a wrong order shows.
#define OPERATORS(NAME, T, RESULT) \
  pure function NAME/**/_r(a, b) result(c); T, intent(in) :: a, b; T :: c; c = RESULT; end function; \
  pure function NAME/**/_v(a, b) result(c); T, value :: a, b; T :: c; c = RESULT; end function

! Folds every image's VALUE, which depends on k, in the promised order, and compares.
#define TRY(NAME, T, VALUE, SAME) block; T :: each(n), x(2500), y, a, b; \
  do k = 1, n; each(k) = VALUE; end do; x = each(me); y = each(me); width = 1; \
  do while (width < n); do k = 1, n - width, 2 * width; \
  each(k) = NAME/**/_r(each(k), each(k + width)); end do; width = 2 * width; end do; \
  call co_reduce(x(::2), NAME/**/_r); call co_reduce(y, NAME/**/_v); \
  b = each(1); a = x(2499); good = SAME; a = y; good = good .and. SAME; \
  if (.not. good) call wrong(__FILE__, __LINE__); end block

module operators
  implicit none
  type record
    real(8) :: sum
    integer :: last
    character(9) :: name
  end type
  type odd
    character(19) :: text
  end type
  type small
    real :: sum
    integer :: last
  end type
contains
  OPERATORS(i1, integer(1), a - b)
  OPERATORS(i2, integer(2), 2_2 * a - b)
  OPERATORS(i4, integer(4), 2 * a - b)
  OPERATORS(i8, integer(8), 2 * a - b)
  OPERATORS(i16, integer(16), 2 * a - b)
  OPERATORS(l1, logical(1), a .and. .not. b)
  OPERATORS(l8, logical(8), a .neqv. b)
  OPERATORS(r4, real(4), 2 * a - b)
  OPERATORS(r8, real(8), 2 * a - b)
  OPERATORS(r10, real(10), 2 * a - b)
  OPERATORS(r16, real(16), 2 * a - b)
  OPERATORS(z4, complex(4), 2 * a - b)
  OPERATORS(z8, complex(8), 2 * a - b)
  OPERATORS(z10, complex(10), 2 * a - b)
  OPERATORS(z16, complex(16), 2 * a - b)
  OPERATORS(c1, character(1), achar(mod(2 * iachar(a) + iachar(b), 127)))
  OPERATORS(c4, character(4), trim(a) // b)
  OPERATORS(c12, character(12), trim(a) // b)
  OPERATORS(c40, character(40), trim(a) // b)
#define WIDE character(3, 4)
  OPERATORS(u3, WIDE, trim(a) // b)
  OPERATORS(rec, type(record), record(2 * a%sum - b%sum, b%last, trim(a%name) // b%name))
  OPERATORS(od, type(odd), odd(trim(a%text) // b%text))
  OPERATORS(sm, type(small), small(a%sum + b%sum, b%last))

  pure character function later(a, b) bind(c)
    character, intent(in) :: a, b
    later = max(a, b)
  end function

  pure function joined(a, b)
    character(*), intent(in) :: a, b
    character(len(a)) :: joined
    joined = trim(a) // b
  end function
end module

program reduce
  use check
  use operators
  implicit none
  integer :: k, width
  logical :: good

  select case (chosen())
  case ('numbers')
    TRY(i1, integer(1), k, a == b)
    TRY(i2, integer(2), k * k, a == b)
    TRY(i4, integer(4), k * k, a == b)
    TRY(i8, integer(8), 2_8**40 * k, a == b)
    TRY(i16, integer(16), 2_16**90 * k + k * k, a == b)
    TRY(l1, logical(1), k == 1, (a .eqv. b))
    TRY(l8, logical(8), k /= 2, (a .eqv. b))
    TRY(r4, real(4), 1.0 / k, a == b)
    TRY(r8, real(8), 1d0 / k, a == b)
    TRY(z4, complex(4), cmplx(k * k, 1.0 / k), a == b)
    TRY(z8, complex(8), cmplx(k * k, 1d0 / k, 8), a == b)
  case ('characters')
    TRY(c1, character(1), achar(64 + k), a == b)
    TRY(c4, character(4), achar(64 + k), a == b)
    TRY(c12, character(12), achar(64 + k) // 'x', a == b)
    TRY(c40, character(40), achar(64 + k) // 'xyz', a == b)
    TRY(u3, WIDE, char(1000 + k, 4), a == b)
    call other_characters
  case ('records')
    TRY(rec, type(record), record(k, k, achar(64 + k)), (a%sum == b%sum .and. a%last == n .and. a%name == b%name))
    TRY(od, type(odd), odd(achar(64 + k) // 'x'), a%text == b%text)
  case ('real 10')
    TRY(r10, real(10), 1.0_10 / k, a == b)
    TRY(z10, complex(10), cmplx(k * k, 1.0_10 / k, 10), a == b)
#define EXTENDED(K) block; real(K) :: s, low(2), high(2), tiny; complex(K) :: z; tiny = 2.0_/**/K**(-55); \
    s = 1 + me * tiny; low = [s, -s]; high = low; z = cmplx(s, -s, K); \
    call co_sum(s); call co_sum(z); call co_min(low); call co_max(high); \
    good = s == n + n * (n + 1) / 2 * tiny .and. z == cmplx(s, -s, K); \
    good = good .and. all(low == [1 + tiny, -1 - n * tiny]) .and. all(high == [1 + n * tiny, -1 - tiny]); end block
    EXTENDED(10)
    CHECK(good)
  case ('real 16')
    TRY(r16, real(16), 1.0_16 / k, a == b)
    TRY(z16, complex(16), cmplx(k * k, 1.0_16 / k, 16), a == b)
    EXTENDED(16)
    CHECK(good)
  case ('small record')
    TRY(sm, type(small), small(k, k), a%sum == b%sum)
  case ('sum of a component')
    block
      type(record) :: x(3)
      x = record(1, 2, 'a')
      call co_sum(x%sum)
    end block
  case ('reduce of a component')
    block
      type(record) :: x(3)
      x = record(1, 2, 'a')
      call co_reduce(x%last, i4_r)
    end block
  case default; error stop 98
  end select
  print '(a)', 'ok'

contains

  subroutine other_characters
    character :: letter
    character(16) :: word
    character(60) :: message
    character(0) :: none
    integer :: stat
    letter = achar(64 + me)
    word = letter
    message = 'untouched'
    call co_reduce(letter, later)
    call co_reduce(none, joined)
    call co_reduce(word, joined, result_image=n, stat=stat, errmsg=message)
    CHECK(letter == achar(64 + n) .and. stat == 0 .and. message == 'untouched')
    CHECK(me /= n .or. word == 'ABCDEFGH'(:n))
  end subroutine
end program
