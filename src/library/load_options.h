#pragma once

#include "catalog/model.h"
#include "portent/model_options.h"

namespace portent {

Result<LoadOptions> ToLoadOptions(const ModelOptions& given);

}  // namespace portent
