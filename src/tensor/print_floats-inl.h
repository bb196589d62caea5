// Floats to text. Part of float_text.cc, which includes it once for each instruction set.

template <class T>
char* PrintWithLibrary(T value, char* out) {
  using std::string_view;
  if (std::isnan(value)) return std::ranges::copy(string_view("NaN,"), out).out;
  if (std::isinf(value)) return std::ranges::copy(string_view(value < 0 ? "-Infinity," : "Infinity,"), out).out;
  char* end = std::to_chars(out, out + kNumberRoom, value).ptr;
  const bool looks_whole = string_view(out, end).find_first_of(".e") == string_view::npos;
  return std::ranges::copy(string_view(looks_whole ? ".0," : ","), end).out;
}

constexpr long double Power(long double base, int exponent) {
  long double power = 1;
  for (int i = 0; i < std::max(exponent, -exponent); ++i) power *= base;
  return exponent < 0 ? 1 / power : power;
}

// floor(log10) of the gap between floats is (exponent field - 150) times this, over 2^18.
inline constexpr int kLog10Of2 = 78913;

// That gap, scaled by a power of ten into [1, 10).
inline constexpr std::array<double, 256> kScaledGap = [] {
  std::array<double, 256> gaps{};
  for (int field = 0; field < 256; ++field) {
    gaps[field] = static_cast<double>(Power(2, field - 150) / Power(10, ((field - 150) * kLog10Of2) >> 18));
  }
  return gaps;
}();

// The value is digits * 10^(exponent - 8), and there are exactly nine digits.
struct Decimals {
  Words digits;
  Words exponent;
  Condition unusual;  // These lanes hold nothing, and are left to the library.
};

// On the scale where the gap is in [1, 10), the nearest integer always reads back right. The nearest multiple of ten
// is shorter, and does too if it is within half a gap; the margin covers our rounding and a reader's.
HWY_INLINE Decimals ToDecimals(Words bits) {
  const Words field = hn::ShiftRight<23>(bits) & Word(0xFF);
  const Words fraction = bits & Word(0x7F'FFFF);
  const Doubles gap = hn::GatherIndex(kDoubles, kScaledGap.data(), field);
  const Doubles scaled = gap * ToDoubles(fraction | Word(1 << 23));
  const Doubles tens = Double(10) * hn::Round(scaled * Double(0.1));
  const Doubles reach = gap * Double(0.5) - Double(1e-6);
  const Doubles nearest = hn::IfThenElse(hn::Abs(scaled - tens) < reach, tens, hn::Round(scaled));

  Words digits = ToWords(nearest);
  Words exponent = hn::ShiftRight<18>(Times(field - Word(150), kLog10Of2)) + Word(8);
  for (int padding = 0; padding < 2; ++padding) {
    const Condition is_short = digits < Word(100'000'000);
    digits = hn::IfThenElse(is_short, Times(digits, 10), digits);
    exponent = exponent + hn::VecFromMask(kWords, is_short);
  }
  // Below a power of two the gap is half as wide.
  const Condition too_low = hn::And(fraction == Word(0), Below(reach * Double(0.5), scaled - nearest));
  const Condition zero = (field | fraction) == Word(0);
  return {hn::IfThenZeroElse(zero, digits), hn::IfThenZeroElse(zero, exponent),
          hn::AndNot(zero, hn::Or(too_low, hn::Or(field == Word(0), field == Word(0xFF))))};
}

// A digit in each byte. Halves, quarters and eighths are each split off with one multiply.
HWY_INLINE Words SpreadEightDigits(Words number) {
  const hn::Repartition<uint16_t, decltype(kWords)> shorts;
  const Words high = hn::ShiftRight<40>(Times(number, 109'951'163));
  const auto fours = hn::BitCast(shorts, high | hn::ShiftLeft<32>(number - Times(high, 10'000)));
  const auto hundreds = hn::ShiftRight<3>(hn::MulHigh(fours, hn::Set(shorts, 5243)));
  const Words low_twos = hn::BitCast(kWords, fours - hundreds * hn::Set(shorts, 100));
  const auto twos = hundreds | hn::BitCast(shorts, hn::ShiftLeft<16>(low_twos));
  const auto tens = hn::MulHigh(twos, hn::Set(shorts, 6554));
  return hn::BitCast(kWords, tens | hn::ShiftLeft<8>(twos - tens * hn::Set(shorts, 10)));
}

// The text of each float after its sign, in three parts such as "0.001" "25" ",", "12." "5" "," or "1." "25" "e-07,".
struct Spellings {
  static constexpr size_t kCount = 64;
  HWY_ALIGN int64_t parts[3][kCount];
  HWY_ALIGN int64_t sizes[3][kCount];  // The first is zero for an unusual float.
};

// What one pass over the floats leaves for the next. Done in one, the chain of steps is too long to overlap with
// others.
struct Digits {
  HWY_ALIGN int64_t first[Spellings::kCount];  // All nine, until they are spread.
  HWY_ALIGN int64_t rest[Spellings::kCount];
  HWY_ALIGN int64_t rest_size[Spellings::kCount];
  HWY_ALIGN int64_t exponent[Spellings::kCount];
  HWY_ALIGN int64_t unusual[Spellings::kCount];
};

HWY_INLINE void RoundToDigits(Words bits, Digits& out, size_t at) {
  const auto [digits, exponent, unusual] = ToDecimals(bits);
  hn::Store(digits, kWords, out.first + at);
  hn::Store(exponent, kWords, out.exponent + at);
  hn::Store(hn::VecFromMask(kWords, unusual), kWords, out.unusual + at);
}

HWY_INLINE void Spread(Digits& digits, size_t at) {
  const Words nine = hn::Load(kWords, digits.first + at);
  const Words first = hn::ShiftRight<57>(Times(nine, 1'441'151'881));
  const Words rest = SpreadEightDigits(nine - Times(first, 100'000'000));
  hn::Store(first | Word('0'), kWords, digits.first + at);
  hn::Store(rest | Word(kEightZeros), kWords, digits.rest + at);
  hn::Store(Word(8) - hn::ShiftRight<3>(hn::LeadingZeroCount(rest)), kWords, digits.rest_size + at);
}

HWY_INLINE void Spell(const Digits& digits, Spellings& out, size_t at) {
  const auto bytes = [](Words count) HWY_ATTR { return hn::ShiftLeft<3>(count); };
  const Words first = hn::Load(kWords, digits.first + at);
  const Words rest = hn::Load(kWords, digits.rest + at);
  const Words rest_size = hn::Load(kWords, digits.rest_size + at);
  const Words exponent = hn::Load(kWords, digits.exponent + at);
  const Condition unusual = hn::MaskFromVec(hn::Load(kWords, digits.unusual + at));

  const Condition scientific = hn::Or(exponent < Word(-4), Word(6) < exponent);
  const Condition below_one = hn::AndNot(scientific, exponent < Word(0));
  const Words whole = hn::IfThenZeroElse(hn::Or(scientific, below_one), exponent);
  const Words zeros = hn::IfThenElseZero(below_one, hn::Neg(exponent));

  const Words whole_digits = rest & ((Word(1) << bytes(whole)) - Word(1));
  const Words up_to_point = first | hn::ShiftLeft<8>(whole_digits | (Word('.') << bytes(whole)));
  const Words up_to_first = Word(0x3030'3030'2E30) | (first << bytes(zeros + Word(1)));
  hn::Store(hn::IfThenElse(below_one, up_to_first, up_to_point), kWords, out.parts[0] + at);
  hn::Store(hn::IfThenZeroElse(unusual, whole + zeros + Word(2)), kWords, out.sizes[0] + at);
  hn::Store(rest >> bytes(whole), kWords, out.parts[1] + at);
  hn::Store(hn::IfThenElse(below_one, rest_size, hn::Max(rest_size - whole, Word(1))), kWords, out.sizes[1] + at);

  const Words power_tens = hn::ShiftRight<10>(Times(hn::Abs(exponent), 103));
  const Words power = power_tens | hn::ShiftLeft<8>(hn::Abs(exponent) - Times(power_tens, 10));
  const Words sign = hn::IfThenElse(exponent < Word(0), Word('-' << 8), Word('+' << 8));
  const Words suffix = Word(0x2C'3030'0065) | sign | hn::ShiftLeft<16>(power);  // As in "e-07,".
  hn::Store(hn::IfThenElse(scientific, suffix, Word(',')), kWords, out.parts[2] + at);
  hn::Store(hn::IfThenElse(scientific, Word(5), Word(1)), kWords, out.sizes[2] + at);
}

// After every `width` values, closes a list and opens the next.
inline char* Print(std::span<const float> values, size_t width, char row_end, char* out) {
  const hn::Rebind<int32_t, decltype(kWords)> narrow;
  const char between_rows[4] = {']', row_end, '['};
  size_t left_in_row = width;
  Digits digits;
  Spellings spellings;
  while (!values.empty()) {
    const size_t count = std::min(values.size(), Spellings::kCount);
    for (size_t i = 0; i < count; i += kWordLanes) {
      const auto bits = hn::LoadN(hn::RebindToFloat<decltype(narrow)>(), &values[i], count - i);
      RoundToDigits(hn::PromoteTo(kWords, hn::BitCast(narrow, bits)), digits, i);
    }
    for (size_t i = 0; i < count; i += kWordLanes) Spread(digits, i);
    for (size_t i = 0; i < count; i += kWordLanes) Spell(digits, spellings, i);
    for (size_t i = 0; i < count; ++i) {
      if (spellings.sizes[0][i] == 0) [[unlikely]] {
        out = PrintWithLibrary(values[i], out);
      } else {
        *out = '-';
        out += std::bit_cast<uint32_t>(values[i]) >> 31;
#pragma GCC unroll 3
        for (size_t part = 0; part < 3; ++part) {
          std::memcpy(out, &spellings.parts[part][i], sizeof(int64_t));
          out += spellings.sizes[part][i];
        }
      }
      if (--left_in_row > 0) continue;
      std::memcpy(out - 1, between_rows, sizeof between_rows);
      out += 2;
      left_in_row = width;
    }
    values = values.subspan(count);
  }
  return out;
}
