//! The normal form of sizes and indices.

use flowprobe_ir::{Poly, Range};

use crate::expr;

fn poly(text: &str) -> Poly {
    Poly::of(&expr(text))
}

#[test]
fn equal_things_look_equal_and_others_do_not() {
    for (a, b) in [
        ("(N + M)**2", "N*N + 2*M*N + M**2"),
        ("N/2 + N/3", "5*N/6"),
        ("N << 3", "8*N"),
        ("Min(N + 1, N, N + 2)", "N"),
        ("Max(N - 1, N)", "N"),
        ("N // 2 + 1 - N // 2", "1"),
        ("N / -2", "-N/2"),
    ] {
        assert_eq!(poly(a), poly(b), "{a} and {b}");
        assert_eq!(Poly::of(&poly(a).to_expr()), poly(a), "{a}");
    }
    for (a, b) in [("2 * (N // 2)", "N"), ("Min(N, M)", "N"), ("N % 4", "N"), ("N * M / M", "N"), ("Abs(N)", "N")] {
        assert_ne!(poly(a), poly(b), "{a} and {b}");
    }
}

#[test]
fn constants_are_rounded_as_each_function_says() {
    for (text, value) in [
        ("-7 // 2", -4),
        ("7 // -2", -4),
        ("-7 % 2", -1),
        ("CMod(-7, 2)", -1),
        ("Mod(-7, 2)", 1),
        ("PyMod(7, -2)", -1),
        ("int_ceil(7, 2)", 4),
        ("int_ceil(-7, 2)", -3),
        ("ceiling(3/4 * 5)", 4),
        ("floor(-1/3)", -1),
        ("Abs(-3) + 2**10", 1027),
    ] {
        assert_eq!(poly(text).constant(), Some(value), "{text}");
    }
    assert_eq!((poly("-7/2").constant(), poly("-7/2").truncated()), (None, Some(-3)));
}

#[test]
fn what_overflows_or_divides_by_zero_has_no_value() {
    let smallest = "(-9223372036854775807 - 1)";
    let extremes =
        ["-{}", "{} // -1", "{} / -1", "{} % -1", "Abs({})", "{} - 1"].map(|form| form.replace("{}", smallest));
    for text in ["2**64", "1 << 63", "1 / 0", "1 // 0", "1 % 0", "Mod(1, 0)"].map(String::from).iter().chain(&extremes)
    {
        assert_eq!(poly(text).constant(), None, "{text}");
    }
}

#[test]
fn a_linear_index_is_split_into_slope_and_rest() {
    assert_eq!(poly("(i + 1) * N + j").linear_in("i"), Some((poly("N"), poly("N + j"))));
    assert_eq!(poly("j").linear_in("i"), Some((poly("0"), poly("j"))));
    for text in ["i * i", "i // 2", "A[i]", "Min(i, N)"] {
        assert_eq!(poly(text).linear_in("i"), None, "{text}");
    }
}

#[test]
fn a_range_has_as_many_indices_as_a_loop_would_visit() {
    let bounds = || -4_i64..=4;
    for (start, end, step) in bounds().flat_map(|a| bounds().flat_map(move |b| [-3, -1, 1, 2].map(|c| (a, b, c)))) {
        let visited = (0..).take_while(|count| (start + count * step - end) * step.signum() <= 0).count() as i64;
        let size = Range::new(expr("A"), expr("B"), step.into()).size();
        let size = size.evaluate(&|name| Some(if name == "A" { start } else { end })).unwrap();
        assert_eq!(size.max(0), visited, "{start} to {end} by {step}");
    }
}
