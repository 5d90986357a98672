#pragma once

#include "anydevice/context.h"
#include "anydevice/tensor_view.h"

using View = const anydevice::TensorView&;
void rope_cpu(const anydevice::Context& context, View x, View cos, View sin, View out);
void rope_cuda(const anydevice::Context& context, View x, View cos, View sin, View out);
