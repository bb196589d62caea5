#include "service/registry.h"

#include <gtest/gtest.h>

namespace portent {
namespace {

using std::chrono::minutes;

struct Item {
  bool busy = false;
  [[nodiscard]] bool IsBusy() const { return busy; }
};

TEST(Registry, AnItemExpiresOnlyWhenIdleAndUnusedForTheWholeTimeout) {
  Registry<std::shared_ptr<Item>> items("item", 10, minutes(10));
  const auto start = Clock::now();
  const std::string idle = items.Add(std::make_shared<Item>(), "me", start).value();
  const std::string busy = items.Add(std::make_shared<Item>(true), "me", start).value();
  EXPECT_TRUE(items.Use(idle, "me", start + minutes(9)));
  EXPECT_TRUE(items.Use(idle, "me", start + minutes(18)));
  EXPECT_EQ(items.Use(idle, "me", start + minutes(29)).error().code, Code::kNotFound);
  EXPECT_TRUE(items.Use(busy, "me", start + minutes(29)));
}

TEST(Registry, WhenFullItRefusesUntilAnItemExpires) {
  Registry<std::shared_ptr<Item>> items("item", 1, minutes(10));
  const auto start = Clock::now();
  EXPECT_EQ(items.Add(std::make_shared<Item>(), "me", start).value().size(), 32);
  EXPECT_EQ(items.Add(std::make_shared<Item>(), "me", start).error().code, Code::kBusy);
  items.Expire(start + minutes(11));
  EXPECT_TRUE(items.Add(std::make_shared<Item>(), "me", start + minutes(11)));
}

TEST(Registry, AnItemDoesNotExistForAnotherOwner) {
  Registry<std::shared_ptr<Item>> items("item", 1, minutes(10));
  const std::string id = items.Add(std::make_shared<Item>(), "me").value();
  EXPECT_EQ(items.Remove(id, "you").error().code, Code::kNotFound);
  EXPECT_TRUE(items.Remove(id, "me"));
}

}  // namespace
}  // namespace portent
