! Calls a kernel from Fortran. Scalars go by value, and the kernel's index 0 is an array's first element.
!
!   pleach emit mirror.pleach -o mirror.c
!   gfortran -O3 -fopenmp main.f90 mirror.c && ./a.out
program main
  use, intrinsic :: iso_c_binding
  implicit none

  interface
    integer(c_int) function mirror(n, m, c, a) bind(c)
      import
      integer(c_int64_t), value :: n, m
      real(c_double), value :: c
      real(c_double), intent(inout) :: a(n, m)
    end function
  end interface

  real(c_double) :: a(2, 3) = reshape([1, 2, 3, 4, 5, 6], [2, 3])

  if (mirror(size(a, 1, c_int64_t), size(a, 2, c_int64_t), 1.0_c_double, a) /= 0) error stop "the kernel failed"
  print "(i0, 1x, i0)", nint(a(1, 1)), nint(a(2, 3))
end program
