//! The methods of `Option` and `Result`. Closures log their calls.

use warpweft::prelude::*;

use super::table::pairs;

#[device]
fn option(n: u32) -> Option<u32> {
    if n < 2 { None } else { Some(n) }
}

table!(of_option, pairs(&[0, 1, 2, 3]), |[a, b] in [u32; 2], log| [
    [option(a).is_some(), option(a).is_none()],
    [option(a).is_some_and(|x| log.tap(x) > b), option(a).is_none_or(|x| log.tap(x) > b)],
    (option(a).as_ref().copied(), option(a).as_ref().cloned()),
    (option(a).as_mut().copied(), option(a).as_mut().cloned()),
    option(a).expect("a value"), option(a).unwrap(), option(a).unwrap_or(b), option(a).unwrap_or_default(),
    option(a).unwrap_or_else(|| log.tap(b)), option(a).map(|x| log.tap(x) + b), option(a).inspect(|x| log.note(x)),
    option(a).map_or(b, |x| log.tap(x) + 9), option(a).map_or_else(|| log.tap(b), |x| log.tap(x) + 9),
    option(a).ok_or(b), option(a).ok_or_else(|| log.tap(b)), option(a).and(option(b)),
    option(a).and_then(|x| option(log.tap(x) ^ b)), option(a).filter(|x| *log.tap(x) > b), option(a).or(option(b)),
    option(a).or_else(|| option(log.tap(b))), option(a).xor(option(b)), option(a).zip(option(b)),
    option(a).map(|_| option(b)).flatten(), (option(a).iter().next(), option(a).iter_mut().next()),
    // SAFETY: It has a value.
    unsafe { option(a).or(Some(b)).unwrap_unchecked() },
    { let mut x = option(a); (x.take(), x) },
    { let mut x = option(a); (x.take_if(|x| { *x += 1; *x > b + 1 }), x) },
    { let mut x = option(a); (x.replace(b), x) },
    { let mut x = option(a); *x.insert(b) += 9; x },
    { let mut x = option(a); *x.get_or_insert(b) += 9; x },
    { let mut x = option(a); *x.get_or_insert_with(|| log.tap(b)) += 9; x },
]);

#[device]
fn result(n: u32) -> Result<u32, u8> {
    if n < 2 { Err(n as u8) } else { Ok(n) }
}

table!(of_result, pairs(&[0, 1, 2, 3]), |[a, b] in [u32; 2], log| [
    [result(a).is_ok(), result(a).is_err()], (result(a).ok(), result(a).err()),
    [result(a).is_ok_and(|x| log.tap(x) > b), result(a).is_err_and(|x| log.tap(x) > 0)],
    (result(a).as_ref(), result(b).as_mut()), result(a).map(|x| log.tap(x) + b), result(a).map_err(|x| log.tap(x) + 9),
    result(a).map_or(b, |x| log.tap(x) + 9), result(a).map_or_else(|x| log.tap(x) as u32, |x| log.tap(x) + 9),
    result(a).and(result(b)), result(a).and_then(|x| result(log.tap(x) ^ b)), result(a).or(result(b)),
    result(a).or_else(|x| result(log.tap(x) as u32 ^ b)), result(a).unwrap_or(b), result(a).unwrap_or_default(),
    result(a).unwrap_or_else(|x| log.tap(x) as u32 + 9), result(a).expect("a value"), result(a).unwrap(),
    result(a).expect_err("an error"), result(a).unwrap_err(),
]);
