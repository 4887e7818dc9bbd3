use std::io::{self, Cursor};

use contextor_formats::file::Compression;
use serde_json::json;

use crate::harness::{assert_refused, try_read};
use crate::streams::fixture;

const BOTH: [Compression; 2] = [Compression::Gzip, Compression::Zstd];

#[test]
fn all_frames_of_the_librarys_file_are_read() {
    let (frames, skippable) = (fixture("frames.csv.zst"), b"\x50\x2a\x4d\x18\x02\0\0\0ab");
    for bytes in [frames.clone(), [skippable, &frames[..]].concat()] {
        let read = try_read("in", bytes, json!({})).unwrap().clean();
        assert_eq!(read.lines(), ["a,1.5", "b,2.5"]);
        assert!(read.described.contains("Zstandard"), "{}", read.described);
    }
}

#[test]
fn any_format_may_be_compressed() {
    for (compression, ending) in BOTH.into_iter().zip(["gz", "zst"]) {
        for name in ["documents.cbor", "null.avro", "book.xlsx"] {
            let packed =
                try_read(&format!("{name}.{ending}"), compression.frame(&fixture(name)).unwrap(), json!({}));
            assert_eq!(packed.unwrap().rows, try_read(name, fixture(name), json!({})).unwrap().rows);
        }
    }
}

#[test]
fn a_frame_that_is_cut_short_or_damaged_is_an_error() {
    for compression in BOTH {
        let frame = compression.frame(b"id,value\na,1.5\n").unwrap();
        let mut flipped = frame.clone();
        flipped[frame.len() - 6] ^= 1;
        for bytes in [&frame[..frame.len() - 1], &flipped] {
            assert_refused(try_read("in", bytes, json!({})), &["cannot read"]);
            assert!(compression.skip_frame(bytes).is_err());
        }
        let mut two = &frame.repeat(2)[..];
        compression.skip_frame(&mut two).unwrap();
        assert_eq!(two, frame);
    }
}

/// gzip has the same limit, but takes far longer to reach it.
#[test]
fn a_stream_that_unpacks_past_the_limit_is_an_error() {
    let frame = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap();
    let mut stream = Compression::Zstd.unpack(Cursor::new(frame.repeat(1000)));
    let error = io::copy(&mut stream, &mut io::sink()).unwrap_err().to_string();
    assert!(error.contains("the limit of 500 times its size plus 256 MiB"), "{error}");
}
