/** Reads the MessagePack in a blob. The libraries for it give 1.0 as 1, which is another grain. */

import { GrainmeshError } from "./errors.js";
import { type Data, type DataMap, ofFloat, ofInteger } from "./values.js";

export function unpack(packed: Uint8Array): Data {
  const bytes = Buffer.from(packed.buffer, packed.byteOffset, packed.length);
  let at = 0;

  const take = (size: number) => (at += size) - size;
  const unsigned = (size: number) => bytes.readUIntBE(take(size), size);
  const text = (size: number) => bytes.toString("utf8", take(size), at);
  const list = (length: number) => Array.from({ length }, next);
  const map = (length: number): DataMap =>
    Object.fromEntries(Array.from({ length }, () => [next(), next()]));

  function next(): Data {
    const tag = unsigned(1);
    if (tag <= 0x7f) return tag;
    if (tag <= 0x8f) return map(tag - 0x80);
    if (tag <= 0x9f) return list(tag - 0x90);
    if (tag <= 0xbf) return text(tag - 0xa0);
    if (tag >= 0xe0) return tag - 0x100;
    switch (tag) {
      case 0xc0:
        return null;
      case 0xc2:
      case 0xc3:
        return tag === 0xc3;
      case 0xc4:
      case 0xc5:
      case 0xc6:
        return new Uint8Array(bytes.subarray(take(unsigned(1 << (tag - 0xc4))), at));
      case 0xca:
        return ofFloat(bytes.readFloatBE(take(4)));
      case 0xcb:
        return ofFloat(bytes.readDoubleBE(take(8)));
      case 0xcc:
      case 0xcd:
      case 0xce:
        return unsigned(1 << (tag - 0xcc));
      case 0xcf:
        return ofInteger(bytes.readBigUInt64BE(take(8)));
      case 0xd0:
      case 0xd1:
      case 0xd2:
        return bytes.readIntBE(take(1 << (tag - 0xd0)), 1 << (tag - 0xd0));
      case 0xd3:
        return ofInteger(bytes.readBigInt64BE(take(8)));
      case 0xd9:
      case 0xda:
      case 0xdb:
        return text(unsigned(1 << (tag - 0xd9)));
      case 0xdc:
      case 0xdd:
        return list(unsigned(2 << (tag - 0xdc)));
      case 0xde:
      case 0xdf:
        return map(unsigned(2 << (tag - 0xde)));
    }
    const cause = `a blob has the MessagePack type 0x${tag.toString(16)}, which no grain has`;
    throw new GrainmeshError(cause, { reason: "ERR_CORRUPT" });
  }

  return next();
}
