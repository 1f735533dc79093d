#include "check.h"

program teams
  use check
  implicit none
  type(team_type) :: half, quarter
  integer, save :: mine[*]
  integer :: i, color, size, total

  mine = this_image()
  color = 2 - mod(this_image(), 2)
  size = (num_images() + 2 - color) / 2
  select case (chosen())
  case ('halves'); call halves
  case ('nested'); call nested
  case ('allocation'); call allocation
  case ('again_and_again')
    do i = 1, 3000
      form team (mod(me + i, 3) + 1, half)
    end do
  case ('new_index'); call new_index
  case ('selectors'); call selectors
  case ('association'); call association
  case default; error stop 98
  end select
  sync all
  print '(a)', 'ok'

contains

  subroutine halves
    form team (color, half)
    CHECK(team_number() == -1 .and. team_number(half) == color)
    sync team (half)
    change team (half)
      CHECK(team_number() == color .and. num_images() == size .and. this_image() == (me + 1) / 2)
      CHECK(mine[size] == 2 * size - 2 + color)
      ! The teams make different calls.
      do i = 1, color
        total = me
        call co_sum(total)
        sync images (*)
      end do
      CHECK(total == size * (size - 1 + color))
      total = me
      call co_broadcast(total, 1)
      CHECK(total == color)
    end team
    CHECK(this_image() == me .and. num_images() == n)
  end subroutine

  subroutine nested
    form team (color, half)
    change team (half)
      form team (10 + mod(this_image(), 2), quarter)
      change team (quarter)
        total = 2**me
        call co_sum(total)
        CHECK(total == sum([(2**i, i = mod(me - 1, 4) + 1, n, 4)]))
        sync team (half)
      end team
      CHECK(team_number() == color)
    end team
  end subroutine

  subroutine allocation
    integer, allocatable :: a(:)[:], after[:]
    form team (color, half)
    do i = 1, 2
      change team (half)
        allocate (a(1000 * color)[*], source=me)
        CHECK(a(1000 * color)[1] == color)
      end team
      CHECK(.not. allocated(a))
    end do
    allocate (after[*], source=me)
    CHECK(after[right] == right)
    sync all
  end subroutine

  ! gfortran 15 has none of this syntax.
  subroutine new_index
#if __GNUC__ > 15
    ! The optimiser takes it that form team leaves this as it was.
    integer, save, volatile :: stat
    character(80) :: message
    form team (7, half, new_index=n + 1 - me, stat=stat)
    change team (half, stat=stat)
      CHECK(stat == 0 .and. this_image() == n + 1 - me .and. mine[1] == n)
      CHECK(this_image(get_team(parent_team)) == me .and. team_number(get_team()) == 7)
      CHECK(num_images(get_team(initial_team)) == n .and. team_number(get_team(current_team)) == 7)
    end team (stat=stat)
    form team (me, half, new_index=1)
    form team (7, half, new_index=n + 1, stat=stat, errmsg=message)
    CHECK(stat > 0 .and. index(message, 'new_index') > 0)
#else
    call halves
#endif
  end subroutine

  subroutine association
#if __GNUC__ > 15
    integer, save :: whole(3)[*]
    whole = me
    form team (color, half)
    change team (half, cell[*] => whole(2))
      cell[this_image()] = -me
    end team
    CHECK(all(whole == [me, -me, me]))
#else
    call nested
#endif
  end subroutine

  subroutine selectors
    integer, save :: inbox[*]
    form team (color, half)
    sync all
    change team (half)
      inbox[right, team_number=-1] = me
#if __GNUC__ > 15
      CHECK((mine[1, team_number=min(n, 2)] == min(n, 2)))
      quarter = get_team(initial_team)
      CHECK((mine[n, team=quarter] == n))
#endif
    end team
    sync all
    CHECK(inbox == left)
  end subroutine
end program
