// The part of system.h that kernels use: the C library's functions, accurate for any argument.
#pragma once

namespace anydevice::system {

double sine(double x);
double cosine(double x);
double power(double x, double y);

}  // namespace anydevice::system
