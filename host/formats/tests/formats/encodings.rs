//! Text is read as UTF-8, or in the encoding that is stated. Text that is not valid there is never changed.

use serde_json::json;

use crate::harness::{assert_refused, csv, jsonl, try_read};

const TEXT: &str = "id,°C\nkühl,1\n";
const LATIN: &[u8] = b"id,\xb0C\nk\xfchl,1\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_byte_order_mark_or_else_the_setting_gives_the_encoding() {
    let marked = format!("\u{feff}{TEXT}");
    let cases = [
        (TEXT.into(), None),
        (LATIN.into(), Some("windows-1252")),
        (utf16(TEXT, u16::to_be_bytes), Some("utf-16be")),
        (utf16(&marked, u16::to_le_bytes), None),
        (utf16(&marked, u16::to_be_bytes), Some("utf-16le")),
        (marked.clone().into_bytes(), None),
        (marked.into_bytes(), Some("windows-1252")),
    ];
    for (bytes, encoding) in cases {
        let read = csv(&bytes, json!({ "encoding": encoding })).clean();
        assert_eq!(read.objects(), [json!({ "id": "kühl", "°C": 1 })], "{bytes:?}");
        assert_eq!(read.warnings, "");
    }
}

#[test]
fn no_encoding_is_guessed() {
    let refusal = |bytes: &[u8]| try_read("in.csv", bytes, json!({}));
    assert_refused(refusal(LATIN), &["line 1 of", "not valid UTF-8", "`encoding: windows-1252`"]);
    assert_refused(refusal(b"id,n\na,1\nk\xfchl,2\n"), &["line 3 of", "`encoding: utf-8`"]);
    assert_refused(refusal(&utf16("id,n\na,1\n", u16::to_le_bytes)), &["`encoding`", "utf-16le"]);
}

#[test]
fn invalid_text_that_planning_did_not_see_costs_its_row() {
    let bytes =
        [b"id,n\n", "a,1\n".repeat(100_000).as_bytes(), b"k\xfchl,2\nb,1\xa0000\n\xff\nc,3\n"].concat();
    let read = csv(bytes, json!({ "fields": { "id": "text", "n": "int" } }));
    let reason = |line| format!("{line}: it is not valid UTF-8; name the file's `encoding`");
    assert_eq!(read.reasons(), [100_002, 100_003, 100_004].map(reason));
    assert_eq!(read.rows.num_rows(), 100_001);
}

#[test]
fn in_a_stated_encoding_damage_costs_its_row_and_draws_a_warning() {
    let lone_surrogate = [0xfeff, 0x69, 0xa, 0xfc, 0xa, 0xd800, 0xa].into_iter().flat_map(u16::to_le_bytes);
    let cases = [
        (b"i\n\xc3\xbc\n\xff\n".to_vec(), "UTF-8"),
        (lone_surrogate.collect(), "UTF-16LE"),
        (b"i\n\xfc\n\xa5\n".to_vec(), "ISO-8859-3"),
    ];
    for (bytes, encoding) in cases {
        let read = csv(bytes, json!({ "encoding": encoding, "fields": { "i": "text" } }));
        assert_eq!(read.lines(), ["ü"]);
        assert_eq!(
            read.reasons(),
            [format!("3: it is not valid {encoding}, which is the file's `encoding`")]
        );
        assert!(read.warnings.contains("line 3 of"), "{}", read.warnings);
    }
}

#[test]
fn damage_in_a_json_key_or_around_an_array_is_not_passed_on() {
    let settings = json!({ "encoding": "utf-8", "fields": { "größe": "int" } });
    assert_eq!(jsonl(b"{\"gr\xf6\xdfe\":1}\n", settings).rejects.len(), 1);
    let settings = json!({ "encoding": "iso-8859-3", "format": { "json": { "each": "all" } } });
    let read =
        jsonl(b"{\"id\":\"\xa5\",\"all\":[{\"t\":1}]}\n{\"id\":\"a\",\"all\":[{\"t\":2}]}\n", settings);
    assert_eq!((read.lines(), read.rejects.len()), (vec!["a,2".into()], 1));
}

#[test]
fn a_last_character_that_is_still_being_written_does_not_fail_planning() {
    let read = csv(b"n,id\n1,a\n2,k\xc3", json!({}));
    assert_eq!((read.lines(), read.rejects.len()), (vec!["1,a".into()], 1));
}
