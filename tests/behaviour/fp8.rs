//! The 8-bit floats, against the `float8` crate.

use warpweft::prelude::*;

macro_rules! formats {
    ($($test:ident: $name:ident;)*) => {$(
        #[test]
        fn $test() {
            use warpweft::$name as Small;

            #[kernel]
            fn convert(wide: &[f32], small: &mut [Small], back: &mut [f32]) {
                let i = global_idx().x;
                if i < wide.len() {
                    small[i] = Small::from_f32(wide[i]);
                    back[i] = Small::from_bits(i as u8).to_f32();
                }
            }

            // Every value and every tie is a `bf16`, so these are they and their neighbours.
            let near = |top: u32| [top << 16, top << 16 | 1, top << 16 | 0xffff].map(f32::from_bits);
            let (gpu, wide) = (crate::gpu(), Vec::from_iter((0..1 << 16).flat_map(near)));
            let (mut small, mut back) = (gpu.zeros(wide.len()).unwrap(), gpu.zeros(wide.len()).unwrap());
            let inputs = gpu.upload(&wide).unwrap();
            gpu.launch(Grid::cover(wide.len()), convert(&inputs, &mut small, &mut back)).unwrap();

            let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            for (bits, actual) in (0..=255).zip(back.to_vec().unwrap()) {
                assert!(same(actual, float8::$name::from_bits(bits).to_f32()), "{actual} for {bits:#x}");
            }
            for (value, actual) in wide.into_iter().zip(small.to_vec().unwrap()) {
                let expected = float8::$name::from_f32(value).to_f32();
                assert!(same(actual.to_f32(), expected), "{actual:?}, not {expected}, for {value}");
            }
        }
    )*};
}

formats! {
    e4m3_converts_both_ways: F8E4M3;
    e5m2_converts_both_ways: F8E5M2;
}
