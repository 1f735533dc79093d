use super::format::MAX_DEPTH;
use super::{decode, encode};
use half::f16;
use ndarray::{Array2, ArrayD, array};
use num_complex::Complex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::{DeserializeOwned, SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::{self, Debug};
use std::net::IpAddr;

fn bytes<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    encode(value, &mut out).unwrap();
    out
}

fn convert<T: DeserializeOwned>(value: impl Serialize) -> Result<T, String> {
    decode(&bytes(&value))
}

/// The value comes back, and no shorter or longer run of bytes passes for it.
#[track_caller]
fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    let mut bytes = bytes(&value);
    assert_eq!(decode::<T>(&bytes), Ok(value));
    (0..bytes.len()).for_each(|len| assert!(decode::<T>(&bytes[..len]).is_err()));
    bytes.push(0);
    assert_eq!(decode::<T>(&bytes), Err("1 bytes are left over".into()));
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unit;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Plain {
    Unit,
    Newtype(Option<Unit>),
    Tuple(u8, i64),
    NoFields(),
    Struct { list: Vec<u16> },
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
struct Metres(f32);

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
struct Awkward {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<u8>,
    options: Vec<Option<Option<()>>>,
    variants: Vec<Plain>,
    keys: BTreeMap<(i8, Plain), char>,
    address: IpAddr,
    lengths: Vec<Metres>,
    matrix: Array2<Complex<f64>>,
    json: Value,
}

fn awkward() -> Awkward {
    let list = vec![1, 2];
    let variants =
        [Plain::Unit, Plain::Newtype(Some(Unit)), Plain::Tuple(1, -1), Plain::NoFields()];
    Awkward {
        skipped: None,
        options: vec![None, Some(None), Some(Some(()))],
        variants: variants.into(),
        keys: [((-1, Plain::Struct { list }), '\u{1f980}')].into(),
        address: [192, 0, 2, 1].into(),
        lengths: vec![Metres(0.1)],
        matrix: array![[Complex::new(0.1, -2.0)], [Complex::i()]].reversed_axes(),
        json: json!({"a": [null, 1, -1, 1.0, u64::MAX, true, "", {}, []]}),
    }
}

#[test]
fn the_whole_data_model_survives() {
    survives(awkward());
    survives(((), Unit, Some(Unit), Some(Value::Null), i128::MIN, u128::MAX, f16::MAX));
    survives((vec![i128::MAX], vec![usize::MAX], vec![-1isize], vec![true], Vec::<u8>::new()));
    survives((VecDeque::from([1.5, 2.5]), BTreeSet::from([3u8, 4]), [[1u8; 3]; 2], vec![(); 300]));
    survives(("é".repeat(100), std::ffi::CString::from(c"bytes"), Box::<[i16]>::from([-1, 1])));
    survives(ArrayD::from_shape_fn(vec![2, 3, 2], |at| (at[0] + 2 * at[1] + 6 * at[2]) as f32));
}

#[test]
fn values_that_serde_buffers_survive() {
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(untagged)]
    enum Untagged {
        Nothing,
        Numbers(Vec<f64>),
        Whole(Box<Awkward>),
    }
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(tag = "kind")]
    enum Internal {
        Nothing,
        Whole(Box<Awkward>),
    }
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(tag = "kind", content = "content")]
    enum Adjacent {
        Nothing,
        Pair(u8, Box<Awkward>),
    }
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct Flat {
        #[serde(flatten)]
        inner: Awkward,
        #[serde(flatten)]
        rest: BTreeMap<String, Plain>,
    }
    survives([Untagged::Nothing, Untagged::Numbers(vec![0.1]), Untagged::Whole(awkward().into())]);
    survives([Internal::Nothing, Internal::Whole(awkward().into())]);
    survives([Adjacent::Nothing, Adjacent::Pair(1, awkward().into())]);
    #[derive(Serialize, Deserialize, Debug)]
    #[serde(untagged)]
    enum Wide {
        Number(u128),
    }
    assert!(convert::<Wide>(Wide::Number(u128::MAX)).is_err(), "serde has no buffer for it");
    survives(Flat { inner: awkward(), rest: [("other".into(), Plain::Tuple(2, 3))].into() });
}

#[test]
fn floats_keep_their_bits() {
    for bits in [0x7ff0_0000_0000_0123, 0xfff8_0000_7f80_0123, 1 << 63, 1 << 31, 1] {
        let (double, single) = (f64::from_bits(bits), f32::from_bits(bits as u32));
        let (a, b, c): (f64, f32, Vec<f32>) = convert((double, single, vec![single])).unwrap();
        assert_eq!((a.to_bits(), b.to_bits(), c[0].to_bits()), (bits, bits as u32, bits as u32));
    }
}

#[test]
fn a_number_changes_type_only_if_it_keeps_its_value() {
    assert_eq!(convert(vec![1u8, 200]), Ok(vec![1i64, 200]));
    assert_eq!(convert((0.5f64, 3, 0.1f32)), Ok((0.5f32, 3.0f32, f64::from(0.1f32))));
    assert_eq!(convert::<f32>(0.1f64), Err("f32 would round a number".into()));
    assert!(convert::<Vec<f32>>(vec![0.1f64]).is_err());
    assert!(convert::<Vec<f64>>(vec![u64::MAX]).is_err());
    assert!(convert::<Vec<i8>>(vec![200u8]).is_err());
    assert!(convert::<Vec<u32>>(vec![1.0f32]).is_err());
    assert!(convert::<(u8, u8)>((1u8, 2u8, 3u8)).is_err());
    assert!(convert::<[u8; 2]>(vec![1u8, 2, 3]).is_err());
}

#[test]
fn the_fast_paths_leave_a_users_impls_in_charge() {
    /// Writes numbers of two types, and reads them back to front.
    struct Odd(Vec<u64>);

    impl Serialize for Odd {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut list = serializer.serialize_seq(Some(usize::MAX))?;
            self.0.iter().try_for_each(|number| list.serialize_element(number))?;
            list.serialize_element(&9u8)?;
            list.end()
        }
    }

    impl<'de> Visitor<'de> for Odd {
        type Value = Vec<u64>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("numbers")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Vec<u64>, A::Error> {
            while let Some(number) = list.next_element()? {
                self.0.insert(0, number);
            }
            Ok(self.0)
        }
    }

    impl<'de> Deserialize<'de> for Odd {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_seq(Odd(Vec::new())).map(Odd)
        }
    }

    assert_eq!(convert(Odd(vec![1, 2])), Ok(vec![1u64, 2, 9]));
    assert_eq!(convert::<Odd>(vec![1u64, 2]).unwrap().0, [2, 1]);
}

#[test]
fn numbers_in_a_sequence_take_no_tags() {
    let overhead = |bytes: Vec<u8>| bytes.len() - 8000;
    assert_eq!(overhead(bytes(&vec![0.5; 1000])), 10);
    assert_eq!(overhead(bytes(&VecDeque::from(vec![0.5; 1000]))), 10);
    assert!(overhead(bytes(&Array2::<f64>::ones((10, 100)).t())) < 64);
}

#[test]
fn too_deep_a_value_is_an_error() {
    let nest = |depth| (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    assert_eq!(convert(nest(MAX_DEPTH)), Ok(nest(MAX_DEPTH)));
    let mut out = vec![7];
    let refusal = Err("it is nested more than 512 levels deep".to_owned());
    assert_eq!(encode(&nest(MAX_DEPTH + 1), &mut out), refusal);
    assert_eq!(out, [7]);
    let endless = bytes(&nest(1))[..2].repeat(1_000_000);
    assert_eq!(decode::<Value>(&endless).map(drop), refusal);
}

#[test]
#[ignore = "needs 9 GiB"]
fn lengths_past_32_bits_survive() {
    const LEN: usize = (1 << 32) + 3;
    let mut long = vec![0u8; LEN];
    long[LEN - 1] = b'!';
    assert!(convert::<Vec<u8>>(&long).unwrap() == long);
    let long = String::from_utf8(long).unwrap();
    assert!(convert::<String>(&long).unwrap() == long);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    /// Law: damaged bytes give an error or a value that is sound in itself, and never a panic.
    #[test]
    fn damage_is_harmless(at: prop::sample::Index, byte: u8) {
        let mut damaged = bytes(&awkward());
        *at.get_mut(&mut damaged) = byte;
        if let Ok(value) = decode::<Awkward>(&damaged) {
            prop_assert_eq!(bytes(&convert::<Awkward>(&value).unwrap()), bytes(&value));
        }
    }
}
