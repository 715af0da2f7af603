// Conversions between AssemblyScript's values and those of the ABI.

/** The length that the host gives for a missing value. */
export const ABSENT = -1;

const NANOSECONDS_PER_MILLISECOND = 1e6;
const REPLACEMENT_CHARACTER = 0xfffd;

export function toNanoseconds(milliseconds: f64): i64 {
  return <i64>nearest(milliseconds * NANOSECONDS_PER_MILLISECOND); // The cast saturates.
}

export function toMilliseconds(nanoseconds: i64): f64 {
  return <f64>nanoseconds / NANOSECONDS_PER_MILLISECOND;
}

export function encodeText(text: string): ArrayBuffer {
  return String.UTF8.encode(text, false, String.UTF8.ErrorMode.REPLACE);
}

/**
 * Decodes `size` bytes of UTF-8, and replaces each invalid byte with U+FFFD. String.UTF8.decode does not
 * validate, so with it a client could pass "/" or a line feed as an overlong sequence.
 */
export function decodeText(address: usize, size: i32): string {
  const text = changetype<string>(__new(size << 1, idof<string>())); // At most one UTF-16 code unit for each byte.
  let output = changetype<usize>(text);
  for (const end = address + size; address < end; output += 2) {
    let codePoint = <i32>load<u8>(address);
    let length = 1;
    if (codePoint >= 0x80) {
      length = clz(~codePoint << 24); // The lead byte's high bits give the length.
      codePoint = address + length <= end ? decodeSequence(address, length) : -1;
    }
    if (codePoint < 0) {
      codePoint = REPLACEMENT_CHARACTER;
      length = 1;
    } else if (codePoint > 0xffff) { // A surrogate pair.
      store<u16>(output, 0xd800 | ((codePoint - 0x10000) >> 10));
      output += 2;
      codePoint = 0xdc00 | (codePoint & 0x3ff);
    }
    store<u16>(output, codePoint);
    address += length;
  }
  return text.substring(0, <i32>(output - changetype<usize>(text)) >> 1);
}

/** Returns the code point of a multi-byte sequence, or -1 if it is malformed, overlong or not a Unicode scalar value. */
function decodeSequence(address: usize, length: i32): i32 {
  if (length < 2 || length > 4) return -1;
  let codePoint = <i32>load<u8>(address) & (0x7f >> length);
  for (let i = 1; i < length; i++) {
    const next = <i32>load<u8>(address + i);
    if ((next & 0xc0) != 0x80) return -1;
    codePoint = (codePoint << 6) | (next & 0x3f);
  }
  const minCodePoint = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const isSurrogate = codePoint >= 0xd800 && codePoint <= 0xdfff;
  return codePoint < minCodePoint || codePoint > 0x10ffff || isSurrogate ? -1 : codePoint;
}

/** A host function that copies up to `capacity` bytes of a value, and returns its whole length or ABSENT. */
export type Reader = (key: ArrayBuffer, keySize: i32, index: i32, buffer: usize, capacity: i32) => i32;

let scratch = new ArrayBuffer(256);

/** Reads a value into `scratch` and returns its length. It loops because a shared value can grow between calls. */
function readIntoScratch(read: Reader, key: string, index: i32): i32 {
  const keyBytes = encodeText(key);
  while (true) {
    const length = read(keyBytes, keyBytes.byteLength, index, changetype<usize>(scratch), scratch.byteLength);
    if (length <= scratch.byteLength) return length;
    scratch = new ArrayBuffer(length);
  }
}

export function readBytes(read: Reader, key: string): ArrayBuffer | null {
  const length = readIntoScratch(read, key, 0);
  return length == ABSENT ? null : scratch.slice(0, length);
}

export function readText(read: Reader, key: string, index: i32 = 0): string | null {
  const length = readIntoScratch(read, key, index);
  return length == ABSENT ? null : decodeText(changetype<usize>(scratch), length);
}

/** Reads the texts at index 0, 1 and so on, until one is absent. */
export function readTexts(read: Reader, key: string): string[] {
  const texts: string[] = [];
  for (let text = readText(read, key); text !== null; text = readText(read, key, texts.length)) {
    texts.push(text);
  }
  return texts;
}
