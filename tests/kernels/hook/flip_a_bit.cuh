// A hook that models a transient fault: one bit of one sum flips, after one product.
MG_DEVICE float mac_hook(MacSite site, float input, float weight, float sum) {
  constexpr uint32_t SIGN_BIT = 1U << 31;
  const bool struck = site.row == 5 && site.col == 7 && site.k == 100;
  return __uint_as_float(__float_as_uint(fmaf(input, weight, sum)) ^ (struck ? SIGN_BIT : 0));
}
