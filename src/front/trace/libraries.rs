//! The names that other libraries have.

pub(super) struct Library {
    pub owner: &'static str,
    names: &'static str,
}

/// `numpy.__all__` of NumPy 2.4.
pub(super) const NUMPY: Library = Library { owner: "NumPy", names: include_str!("numpy_names.txt") };
pub(super) const NDARRAY: Library = Library {
    owner: "NumPy",
    names: "base byteswap ctypes data device dump dumps flags flat getfield item itemsize nbytes setfield setflags
            strides to_device tobytes tofile tolist",
};
pub(super) const PYTHON: Library = Library {
    owner: "Python",
    names: "ascii bin bytes callable chr dict eval filter format getattr hasattr hash hex id input
            iter map next oct open ord repr set slice sorted str type",
};

/// NumPy's and SciPy's elementwise ufuncs.
pub(super) const UFUNCS: Library = Library {
    owner: "NumPy",
    names:
        "abs absolute acos acosh add arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2 atanh
        bitwise_and bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift
        bitwise_xor cbrt ceil conj conjugate copysign cos cosh deg2rad degrees divide divmod equal erf erfc exp exp2
        expit expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd greater greater_equal heaviside hypot
        invert isfinite isinf isnan lcm ldexp left_shift less less_equal log log1p log2 log10 logaddexp logaddexp2
        logical_and logical_not logical_or logical_xor maximum minimum mod modf multiply negative nextafter not_equal
        positive pow power rad2deg radians reciprocal remainder right_shift rint sign signbit sin sinh spacing sqrt
        square subtract tan tanh true_divide trunc",
};

/// The functions of numexpr 2.14.
pub(super) const NUMEXPR: Library = Library {
    owner: "numexpr",
    names:
        "abs arccos arccosh arcsin arcsinh arctan arctan2 arctanh ceil complex conj contains copy copysign cos cosh exp
        expm1 floor fmod hypot imag isfinite isinf isnan log log10 log1p log2 max maximum min minimum nextafter
        ones_like prod real round sign signbit sin sinh sqrt sum tan tanh trunc where",
};

impl Library {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.split_ascii_whitespace()
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }
}
