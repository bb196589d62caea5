#pragma once

#include "server/route.h"

namespace portent {

// Made from the routes themselves, so that it can't miss one.
Json OpenApiDocument(std::span<const Route> routes);

}  // namespace portent
