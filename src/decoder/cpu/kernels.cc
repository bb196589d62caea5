// Highway compiles this file, and the -inl.h files in it, once for each instruction set.
#include "decoder/cpu/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decoder/cpu/kernels.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/algo/find-inl.h>

HWY_BEFORE_NAMESPACE();
namespace portent::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// In order of dependence.
#include "decoder/cpu/vectors-inl.h"

#include "decoder/cpu/tiles-inl.h"

#include "decoder/cpu/quantized-inl.h"

#include "decoder/cpu/multiply-inl.h"

#include "decoder/cpu/attention-inl.h"

const Kernels* TargetKernels() {
  static const Kernels kernels{
      .target = hwy::TargetName(HWY_TARGET),
      .panel_shape = {kPanelRows, kHasByteDotProduct},
      .read_row = ReadRow,
      .multiply = Multiply,
      .normalize = Normalize,
      .gate = Gate,
      .finish_attention = FinishAttention,
      .finish_head = FinishHead,
      .encode_query = EncodeQuery,
      .cache_key = CacheKey,
      .cache_value = CacheValue,
      .prefetch_slot = PrefetchSlot,
      .attend = Attend,
      .fold_attention = FoldAttention,
      .find_largest = FindLargest,
  };
  return &kernels;
}

}  // namespace portent::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace portent {

HWY_EXPORT(TargetKernels);
const Kernels& ChooseKernels() { return *HWY_DYNAMIC_DISPATCH(TargetKernels)(); }

}  // namespace portent
#endif
