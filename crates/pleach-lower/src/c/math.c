/* Elementary functions of vectors, within a few units in the last place. The parts are written as in runtime.c.
   Each reduces its argument to a short interval (Cody and Waite, "Software manual for the elementary functions", 1980), and
   takes a polynomial there that interpolates at the interval's Chebyshev nodes. Subnormal numbers may count as zero. */

//@ step
/* A step of a function, which takes constants and several vectors. */
#define PLEACH_STEP __attribute__((always_inline)) static inline

//@ polynomial step splat
/* The even and the odd terms are two chains, which halves the latency. */
PLEACH_STEP $T pleach_polynomial$_($T x, int count, const $S *terms) {
  $T sums[2] = {pleach_splat$_(terms[count - 1]), pleach_splat$_(terms[count - 2])};
#pragma GCC unroll 16
  for (int k = 2; k < count; k++) sums[k & 1] = sums[k & 1]*(x*x) + terms[count - 1 - k];
  return sums[count & 1]*x + sums[~count & 1];
}

//@ any vector
static inline int pleach_any$_($M mask) {
  int64_t found = 0;
  for (int lane = 0; lane < $N; lane++) found |= mask[lane];
  return found != 0;
}

//@ clamp step select splat
/* NaN stays. */
PLEACH_STEP $T pleach_clamp$_($T x, $S limit) {
  return pleach_select$_(($M)(x > limit), pleach_splat$_(limit), pleach_select$_(($M)(x < -limit), pleach_splat$_(-limit), x));
}

//@ exp_parts polynomial unsigned_lanes
/* A sum with this is rounded to a whole number, which then stands in its low bits. */
static const $S pleach_rounder$_ = $<0x1.8p23f|0x1.8p52>;

/* 2 to the power of the number in the low bits. */
PLEACH_STEP $T pleach_power_of_two$_($T rounded) {
  return ($T)(((pleach_unsigned$_)rounded + $<127|1023>) << $<23|52>);
}

/* The q and the n for which exp(x + rest) is (1 + q)*2^n. */
PLEACH_STEP $T pleach_exp_parts$_($T x, $T rest, $T *n) {
  static const $S terms[] = {
    $<0.5f, 0.16666576f, 0.041666552f, 0.008363233f, 0.001392625f|0.5, 0.1666666666666667, 0.04166666666666667,
    0.008333333333326084, 0.0013888888888883711, 0.0001984126987500228, 2.480158732567746e-05, 2.755725517000089e-06,
    2.755727347871858e-07, 2.5105312729622103e-08, 2.09147553258932e-09>};
  *n = ((x + rest)*1.4426950408889634$f + pleach_rounder$_) - pleach_rounder$_;
  const $T r = (x - *n*$<0x1.62e4p-1f|0x1.62e42fefa3p-1>) + (rest - *n*$<0x1.7f7d1cp-20f|0x1.3de6af278ece6p-42>);
  return r + r*r*pleach_polynomial$_(r, sizeof terms/sizeof *terms, terms);
}

//@ exp_sum exp_parts clamp
/* exp(x + rest), for a rest that is small beside x. It scales in two steps, so that it overflows where it should. */
PLEACH_STEP $T pleach_exp_sum$_($T x, $T rest) {
  $T n;
  const $T q = pleach_exp_parts$_(pleach_clamp$_(x, $<120|800>), rest, &n), half = n*0.5$f + pleach_rounder$_;
  const $T scale = pleach_power_of_two$_(half), other = (n - (half - pleach_rounder$_)) + pleach_rounder$_;
  return (q*scale + scale)*pleach_power_of_two$_(other);
}

//@ exp exp_sum
static inline $T pleach_exp$_($T x) { return pleach_exp_sum$_(x, -($T){0}); }

//@ tanh exp_parts clamp abs_lanes
static inline $T pleach_tanh$_($T x) {
  $T n;
  const $T size = pleach_abs$_(x), q = pleach_exp_parts$_(2*pleach_clamp$_(size, $<10|20>), -($T){0}, &n);
  const $T scale = pleach_power_of_two$_(n + pleach_rounder$_), excess = q*scale + (scale - 1);
  return ($T)(($M)(excess/(excess + 2)) | (($M)x ^ ($M)size));
}

//@ log_parts polynomial unsigned_lanes
/* The f and the n for which a positive, normal x is (1 + f)*2^n, with 1 + f between the roots of 1/2 and of 2. */
PLEACH_STEP $T pleach_log_parts$_($T x, $T *n) {
  const pleach_unsigned$_ least = (pleach_unsigned$_)pleach_splat$_(0.7071067811865476$f);
  const pleach_unsigned$_ bits = (pleach_unsigned$_)x + ((pleach_unsigned$_)pleach_splat$_(1) - least);
  *n = ($T)(bits >> $<23|52> | (pleach_unsigned$_)pleach_splat$_($<0x1p23f|0x1p52>)) - $<(0x1p23f + 127)|(0x1p52 + 1023)>;
  return ($T)((bits << $<9|12> >> $<9|12>) + least) - 1;
}

/* With s = f/(2 + f), log(1 + f) is s*(2 + this). */
PLEACH_STEP $T pleach_log_tail$_($T s) {
  static const $S terms[] = {
    $<0.6666667f, 0.40000123f, 0.28550804f, 0.23330964f|0.6666666666666666, 0.4000000000000088, 0.28571428570801954,
    0.22222222392089008, 0.18181795600060793, 0.15386241881938595, 0.13268714792348096, 0.1308723619665962>};
  return s*s*pleach_polynomial$_(s*s, sizeof terms/sizeof *terms, terms);
}

//@ log log_parts select
static inline $T pleach_log$_($T x) {
  $T n;
  const $T f = pleach_log_parts$_(x, &n), s = f/(2 + f);
  const $T usual = n*$<0x1.62e4p-1f|0x1.62e42fefa3p-1> + (f - (s*(f - pleach_log_tail$_(s)) - n*$<0x1.7f7d1cp-20f|0x1.3de6af278ece6p-42>));
  const $T infinity = pleach_splat$_(__builtin_inf$f());
  const $T beyond = pleach_select$_(($M)(x < 1), -infinity, x);
  const $M is_usual = ($M)(x >= $<0x1p-126f|0x1p-1022>) & ($M)(x < infinity);
  /* All bits set is a NaN. */
  return ($T)(($M)pleach_select$_(is_usual, usual, beyond) | ($M)(x < 0));
}

//@ pow log_parts exp_sum abs_lanes any
/* The upper half of the digits, so that the product of two such is exact. */
static inline $T pleach_upper$_($T x) { return ($T)((pleach_unsigned$_)x >> $<12|27> << $<12|27>); }

/* The logarithm is a sum of two numbers, since its error grows by the factor y. */
static inline $T pleach_pow$_($T x, $T y) {
  $T n;
  const $T f = pleach_log_parts$_(x, &n), share = 1/(2 + f), f0 = pleach_upper$_(f), s0 = pleach_upper$_(f*share);
  const $T s1 = (((f - 2*s0) - s0*f0) - s0*(f - f0))*share, whole = n*$<0x1.62e4p-1f|0x1.62e42fefa3p-1>, high = whole + 2*s0;
  const $T tail = (s0 + s1)*pleach_log_tail$_(s0 + s1) + (2*s1 + n*$<0x1.7f7d1cp-20f|0x1.3de6af278ece6p-42>);
  const $T low = ((whole - high) + 2*s0) + tail, log0 = pleach_upper$_(high + low), y0 = pleach_upper$_(y);
  const $M is_zero = ($M)(($M)x == 0) & ($M)(y > 0);
  $T power = ($T)(($M)pleach_exp_sum$_(y0*log0, (y - y0)*log0 + y*((high - log0) + low)) & ~is_zero);
  const $M is_normal = ($M)(x >= $<0x1p-126f|0x1p-1022>) & ($M)(x < __builtin_inf$f());
  const $M is_rare = ~((is_normal & ($M)(pleach_abs$_(y) <= 128)) | is_zero);
  if (__builtin_expect(pleach_any$_(is_rare), 0)) {
#pragma GCC unroll 1
    for (int lane = 0; lane < $N; lane++) if (is_rare[lane]) power[lane] = __builtin_pow$f(x[lane], y[lane]);
  }
  return power;
}

//@ wave polynomial unsigned_lanes select abs_lanes any
/* The sine of x and of so many quarter turns more. The parts of a quarter turn are short, so that their multiples are exact. */
PLEACH_STEP $T pleach_wave$_($T x, unsigned quarters) {
  static const $S odd[] = {
    $<-0.16666664f, 0.008332742f, -0.00019586606f|-0.16666666666666666, 0.008333333333330887, -0.0001984126983666588,
    2.755731605459391e-06, -2.5051121875169608e-08, 1.5917412836707387e-10>};
  static const $S even[] = {
    $<-0.5f, 0.04166665f, -0.0013887576f, 2.4462075e-05f|-0.5, 0.04166666666666664, -0.0013888888888880567,
    2.4801587293531266e-05, -2.7557315510146373e-07, 2.087587785361131e-09, -1.1367476269782768e-11>};
  const $T rounded = x*0.6366197723675814$f + $<0x1.8p23f|0x1.8p52>, n = rounded - $<0x1.8p23f|0x1.8p52>;
  const $T near = (x - n*$<0x1.92p+0f|0x1.921fb544p+0>) - n*$<0x1.fb4p-12f|0x1.0b4611a6p-34>;
  const $T r = (near - n*$<0x1.444p-24f|0x1.3198a2ep-69>) - n*$<0x1.68c234p-39f|0x1.b839a252049c1p-104>, z = r*r;
  const $T sine = r*(1 + z*pleach_polynomial$_(z, sizeof odd/sizeof *odd, odd));
  const $T cosine = 1 + z*pleach_polynomial$_(z, sizeof even/sizeof *even, even);
  const pleach_unsigned$_ turn = (pleach_unsigned$_)rounded + quarters;
  $T value = ($T)((pleach_unsigned$_)pleach_select$_(-($M)(turn & 1), cosine, sine) ^ turn >> 1 << $<31|63>);
  const $M is_rare = ($M)(pleach_abs$_(x) > $<6000|1000000>);
  if (__builtin_expect(pleach_any$_(is_rare), 0)) {
#pragma GCC unroll 1
    for (int lane = 0; lane < $N; lane++) {
      if (is_rare[lane]) value[lane] = quarters ? __builtin_cos$f(x[lane]) : __builtin_sin$f(x[lane]);
    }
  }
  return value;
}

//@ sin wave
static inline $T pleach_sin$_($T x) { return pleach_wave$_(x, 0); }

//@ cos wave
static inline $T pleach_cos$_($T x) { return pleach_wave$_(x, 1); }
