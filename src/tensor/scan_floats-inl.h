// Text to floats. Part of float_text.cc, which includes it once for each instruction set.

inline constexpr std::string_view kEndsOfNumber = ",] \t\r\n";

// from_chars takes more than JSON does, such as "01", "1." and "inf".
inline bool ScanWithLibrary(const char* start, float& out) {
  constexpr size_t kLongest = 48;
  const auto [end, error] = std::from_chars(start, start + kLongest, out);
  const std::string_view text(start + (*start == '-' ? 1 : 0), end + 1);
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  const size_t point = text.find('.');
  return error == std::errc() && kEndsOfNumber.contains(*end) && is_digit(0) && (text[0] != '0' || !is_digit(1)) &&
         (point == std::string_view::npos || is_digit(point + 1));
}

inline bool ScanWithLibrary(std::string_view text, float& out) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), out);
  return error == std::errc() && end == text.end();
}

inline constexpr hn::Repartition<uint8_t, decltype(kWords)> kCharacters;

// From here on each character has had '0' taken out of it, so that a digit is its value.
constexpr uint8_t Coded(char character) { return character ^ '0'; }

// Ones in the bytes of the leading digits.
HWY_INLINE Words LeadingDigits(Words text) {
  const Words others =
      hn::BitCast(kWords, hn::VecFromMask(kCharacters, hn::Set(kCharacters, 9) < hn::BitCast(kCharacters, text)));
  return hn::AndNot(others, others - Word(1));
}

// Bits set if what follows the leading digits may end a number.
HWY_INLINE Words EndsWell(Words text, Words digits) {
  auto ends = hn::MaskFalse(kCharacters);
  for (const char end : kEndsOfNumber) {
    ends = hn::Or(ends, hn::BitCast(kCharacters, text) == hn::Set(kCharacters, Coded(end)));
  }
  return hn::BitCast(kWords, hn::VecFromMask(kCharacters, ends)) & (digits + Word(1));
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

// Reads numbers with no exponent and up to seven digits before any point. Gives NaN for anything else. A number ends
// at its size if `kSized`, and otherwise at one of kEndsOfNumber.
template <bool kSized>
HWY_INLINE Doubles ScanPlain(const NumberTexts& texts, size_t at) {
  const hn::RebindToUnsigned<decltype(kWords)> bits;
  std::array<Words, 4> text = {{{}, {}, {}, Word(-1)}};
  for (size_t i = 0; i < 3; ++i) text[i] = hn::Load(kWords, texts.words[i] + at) ^ Word(kEightZeros);

  const Words whole = LeadingDigits(text[0]);
  const Words whole_bits = Word(64) - hn::LeadingZeroCount(whole);
  const Condition has_point = ((text[0] >> (whole_bits & Word(63))) & Word(0xFF)) == Word(Coded('.'));
  const Condition leading_zero = hn::And((text[0] & Word(0xFF)) == Word(0), Word(8) < whole_bits);

  // The point is squeezed out, and the run of digits is followed from word to word.
  std::array<Words, 3> digits;
  Words reached = Word(-1);
  Words ends_well = Word(0);
  Words tally = hn::IfThenElseZero(has_point, Word(1));  // Its bytes add up to the characters read.
#pragma GCC unroll 3
  for (size_t i = 0; i < 3; ++i) {
    Words moved = hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(bits, text[i]))) | hn::ShiftLeft<56>(text[i + 1]);
    if (i == 0) moved = hn::BitwiseIfThenElse(whole, text[0], moved);
    text[i] = hn::IfThenElse(has_point, moved, text[i]);
    digits[i] = LeadingDigits(text[i]) & reached;
    if constexpr (kSized) {
      tally = tally + (digits[i] & Word(0x0101'0101'0101'0101));
    } else {
      ends_well = ends_well | (EndsWell(text[i], digits[i]) & reached);
    }
    reached = hn::BroadcastSignBit(digits[i]);
  }
  if constexpr (kSized) {
    const Words size = hn::BitCast(kWords, hn::SumsOf8(hn::BitCast(kCharacters, tally)));
    ends_well = hn::VecFromMask(kWords, size == hn::Load(kWords, texts.sizes + at));
  }
  const Condition malformed = hn::Or(hn::Or(leading_zero, hn::And(has_point, digits[0] == whole)),
                                     hn::Or(ends_well == Word(0), whole < Word(1)));

  // The number lies between two doubles. If they round to the same float, so does it.
  static constexpr double kScales[] = {0, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10, 1e-9, 0};
  const Doubles scale = hn::GatherIndex(kDoubles, kScales, hn::ShiftRight<3>(whole_bits));
  const Doubles kept = ValueOfEightDigits(text[0] & digits[0]) * Double(1e8) + ValueOfEightDigits(text[1] & digits[1]);
  const hn::Rebind<float, decltype(kDoubles)> floats;
  const Doubles low = hn::PromoteTo(kDoubles, hn::DemoteTo(floats, kept * scale * Double(1 - 1e-15)));
  const Doubles high = hn::PromoteTo(
      kDoubles, hn::DemoteTo(floats, (kept + ToDoubles(digits[2] & Word(1))) * scale * Double(1 + 1e-15)));
  return hn::IfThenElse(hn::AndNot(hn::RebindMask(kDoubles, malformed), low == high), low, hn::NaN(kDoubles));
}

template <class Number>
HWY_INLINE bool Scan(std::span<const Number> numbers, float* out) {
  constexpr bool kSized = std::is_same_v<Number, std::string_view>;
  const hn::Rebind<float, decltype(kDoubles)> floats;
  NumberTexts texts;
  HWY_ALIGN float signs[NumberTexts::kCount];
  for (size_t count = 0; !numbers.empty(); numbers = numbers.subspan(count), out += count) {
    count = std::min(numbers.size(), NumberTexts::kCount);
    // The last number also fills the rest of its vector.
    for (size_t i = 0; i < hwy::RoundUpTo(count, kWordLanes); ++i) {
      const Number number = numbers[std::min(i, count - 1)];
      const char* text = nullptr;
      if constexpr (kSized) {
        text = number.data();
      } else {
        text = number;
      }
      const uint32_t negative = *text == '-' ? 1 : 0;
      signs[i] = std::bit_cast<float>(negative << 31);
      if constexpr (kSized) texts.sizes[i] = std::ssize(number) - negative;
#pragma GCC unroll 3
      for (size_t word = 0; word < 3; ++word) std::memcpy(&texts.words[word][i], text + negative + 8 * word, 8);
    }
    bool all_plain = true;
    for (size_t i = 0; i < count; i += kWordLanes) {
      const auto values = hn::DemoteTo(floats, ScanPlain<kSized>(texts, i)) | hn::Load(floats, signs + i);
      all_plain &= hn::AllFalse(floats, hn::IsNaN(values));
      hn::StoreN(values, floats, out + i, count - i);
    }
    for (size_t i = 0; !all_plain && i < count; ++i) {
      if (std::isnan(out[i]) && !ScanWithLibrary(numbers[i], out[i])) return false;
    }
  }
  return true;
}

inline bool ScanStarts(std::span<const char* const> starts, float* out) { return Scan(starts, out); }
inline bool ScanTexts(std::span<const std::string_view> texts, float* out) { return Scan(texts, out); }
