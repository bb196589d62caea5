// Text to floats. Part of float_text.cc, which includes it once for each instruction set.

inline constexpr hn::Repartition<uint8_t, decltype(kWords)> kCharacters;

// From here on each character has had '0' taken out of it, so that a digit is its value.
constexpr uint8_t Coded(char character) { return character ^ '0'; }

// Ones in the bytes of the leading digits.
HWY_INLINE Words LeadingDigits(Words text) {
  const Words others =
      hn::BitCast(kWords, hn::VecFromMask(kCharacters, hn::Set(kCharacters, 9) < hn::BitCast(kCharacters, text)));
  return hn::AndNot(others, others - Word(1));
}

// Eight for each byte that is all ones.
HWY_INLINE Words CountBits(Words whole_bytes) {
  return hn::BitCast(kWords, hn::SumsOf8(hn::BitCast(kCharacters, whole_bytes & Word(0x0808'0808'0808'0808))));
}

HWY_INLINE Doubles ValueOfEightDigits(Words digits) {
  const hn::Repartition<int8_t, decltype(kWords)> bytes;
  const hn::Repartition<int16_t, decltype(kWords)> shorts;
  const hn::Repartition<int32_t, decltype(kWords)> ints;
  const auto twos = hn::SatWidenMulPairwiseAdd(shorts, hn::BitCast(kCharacters, digits),
                                               hn::BitCast(bytes, hn::Set(shorts, 1 << 8 | 10)));
  const Words fours =
      hn::BitCast(kWords, hn::WidenMulPairwiseAdd(ints, twos, hn::BitCast(shorts, hn::Set(ints, 1 << 16 | 100))));
  return ToDoubles(Times(fours, 10'000) + hn::ShiftRight<32>(fours));
}

// The first 24 characters of each number after its sign. The scan of one number is a long chain of steps, so it goes
// several times faster with many numbers side by side.
struct NumberTexts {
  static constexpr size_t kCount = 64;
  HWY_ALIGN int64_t words[3][kCount];
  HWY_ALIGN int64_t sizes[kCount];
};

inline constexpr hn::Rebind<float, decltype(kDoubles)> kFloats;

// Reads numbers of up to `kSpan` words, with no exponent and up to seven digits before any point. Gives NaN for
// anything else.
template <size_t kSpan>
HWY_INLINE hn::Vec<decltype(kFloats)> ScanPlain(const NumberTexts& texts, size_t at) {
  const hn::RebindToUnsigned<decltype(kWords)> bits;
  std::array<Words, 4> text = {{{}, {}, Word(-1), Word(-1)}};
  for (size_t i = 0; i < kSpan; ++i) text[i] = hn::Load(kWords, texts.words[i] + at) ^ Word(kEightZeros);

  const Words whole = LeadingDigits(text[0]);
  const Words whole_bits = CountBits(whole);
  const Words after_whole = hn::BitCast(kWords, hn::BitCast(bits, text[0]) >> hn::BitCast(bits, whole_bits & Word(63)));
  const Condition has_point = (after_whole & Word(0xFF)) == Word(Coded('.'));
  const Condition leading_zero = hn::And((text[0] & Word(0xFF)) == Word(0), Word(8) < whole_bits);

  // The point is squeezed out, and the run of digits is followed from word to word.
  std::array<Words, 3> digits = {{{}, {}, Word(0)}};
  Words reached = Word(-1);
  Words read_bits = hn::IfThenElseZero(has_point, Word(8));
#pragma GCC unroll 3
  for (size_t i = 0; i < kSpan; ++i) {
    Words moved = hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(bits, text[i]))) | hn::ShiftLeft<56>(text[i + 1]);
    if (i == 0) moved = hn::BitwiseIfThenElse(whole, text[0], moved);
    text[i] = hn::IfThenElse(has_point, moved, text[i]);
    digits[i] = LeadingDigits(text[i]) & reached;
    read_bits = read_bits + CountBits(digits[i]);
    reached = hn::BroadcastSignBit(digits[i]);
  }
  const Condition has_more = read_bits != hn::ShiftLeft<3>(hn::Load(kWords, texts.sizes + at));
  const Condition malformed =
      hn::Or(hn::Or(leading_zero, hn::And(has_point, digits[0] == whole)), hn::Or(has_more, whole < Word(1)));

  const auto if_whole_has = [&](int64_t count, double factor, double otherwise) HWY_ATTR {
    return hn::IfThenElse(hn::RebindMask(kDoubles, hn::TestBit(whole_bits, Word(8 * count))), Double(factor),
                          Double(otherwise));
  };
  const Doubles scale = if_whole_has(1, 1e-15, 1e-16) * (if_whole_has(2, 1e2, 1) * if_whole_has(4, 1e4, 1));
  const Doubles kept = ValueOfEightDigits(text[0] & digits[0]) * Double(1e8) + ValueOfEightDigits(text[1] & digits[1]);
  const Doubles most = kSpan == 2 ? kept : kept + ToDoubles(digits[2] & Word(1));
  // The number lies between two doubles. If they round to the same float, so does it.
  const Doubles low_scale =
      hn::IfThenElse(hn::RebindMask(kDoubles, malformed), hn::NaN(kDoubles), scale * Double(1 - 2e-15));
  const auto low = hn::DemoteTo(kFloats, kept * low_scale);
  const auto high = hn::DemoteTo(kFloats, most * (scale * Double(1 + 2e-15)));
  return hn::IfThenElse(low == high, low, hn::NaN(kFloats));
}

// Returns whether it could read them all.
inline bool Scan(std::span<const std::string_view> numbers, float* out) {
  NumberTexts texts;
  HWY_ALIGN float signs[NumberTexts::kCount];
  auto unread = hn::MaskFalse(kFloats);
  for (size_t count = 0; !numbers.empty(); numbers = numbers.subspan(count), out += count) {
    count = std::min(numbers.size(), NumberTexts::kCount);
    size_t all_sizes = 0;
    const auto lay_out = [&](std::string_view number, size_t i) HWY_ATTR {
      const uint32_t negative = *number.data() == '-' ? 1 : 0;
      signs[i] = std::bit_cast<float>(negative << 31);
      all_sizes |= texts.sizes[i] = std::ssize(number) - negative;
#pragma GCC unroll 3
      for (size_t word = 0; word < 3; ++word)
        std::memcpy(&texts.words[word][i], number.data() + negative + 8 * word, 8);
    };
    for (size_t i = 0; i < count; ++i) lay_out(numbers[i], i);
    for (size_t i = count; i % kWordLanes != 0; ++i) lay_out(numbers[0], i);
    for (size_t i = 0; i < count; i += kWordLanes) {
      const auto values = all_sizes < 16 ? ScanPlain<2>(texts, i) : ScanPlain<3>(texts, i);
      unread = hn::Or(unread, hn::IsNaN(values));
      hn::StoreN(values | hn::Load(kFloats, signs + i), kFloats, out + i, count - i);
    }
  }
  return hn::AllFalse(kFloats, unread);
}
