//! Floor division of floats, which Python's numbers and the references of the ops share.

/// NumPy's `divmod` for floats, whose quotient is consistent with the remainder.
macro_rules! divmod {
    ($name:ident $float:ident $fmod:path) => {
        pub(crate) fn $name(a: $float, b: $float) -> ($float, $float) {
            let rest = $fmod(a, b);
            let is_over = rest != 0.0 && (rest < 0.0) != (b < 0.0);
            let near = (a - rest) / b - <$float>::from(u8::from(is_over));
            let quotient = match near {
                _ if b == 0.0 => a / b,
                0.0 => <$float>::copysign(0.0, a / b),
                _ if near - near.floor() > 0.5 => near.floor() + 1.0,
                _ => near.floor(),
            };
            (quotient, if is_over { rest + b } else { rest.copysign(b) })
        }
    };
}

divmod!(float_divmod f64 libm::fmod);
divmod!(narrow_divmod f32 libm::fmodf);

/// `a / b`, rounded once.
pub(crate) fn int_quotient(a: i128, b: i128) -> f64 {
    if a == 0 || b == 0 {
        return a as f64 / b as f64;
    }
    let divisor = b.unsigned_abs();
    let (mut quotient, mut rest, mut scale) = (a.unsigned_abs() / divisor, a.unsigned_abs() % divisor, 1.0);
    // Long division, to two bits more than a float has. The last then also says whether anything is left.
    while quotient < 1 << 54 {
        let is_set = 2 * rest >= divisor;
        (quotient, rest) = (2 * quotient + u128::from(is_set), 2 * rest - if is_set { divisor } else { 0 });
        scale /= 2.0;
    }
    (quotient | u128::from(rest != 0)) as f64 * if (a < 0) == (b < 0) { scale } else { -scale }
}
