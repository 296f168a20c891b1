! Tells the test that this rank is about to block, as ready.h does.
subroutine say_ready(rank)
   implicit none
   integer, intent(in) :: rank
   integer :: unit
   character(16) :: number
   write (number, '(i0)') rank
   open (newunit=unit, file='draft.'//number)
   write (unit, '(i0)') getpid()
   close (unit)
   call rename('draft.'//number, 'ready.'//number)
end subroutine
