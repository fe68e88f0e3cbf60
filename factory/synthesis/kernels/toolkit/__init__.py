"""What the kernels are written with: the compiler's settings, arrays, vectors, threads and a matrix product."""
