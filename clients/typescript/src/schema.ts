/** What the options in grain.proto say of each type's fields. */

import { type DescMessage, getOption, ScalarType } from "@bufbuild/protobuf";

import { GrainSchema } from "./gen/grainmesh_api/v1/grain_pb.js";
import { grain_type, rule } from "./gen/grainmesh_api/v1/options_pb.js";

interface Field {
  name: string;
  isTime?: boolean;
  isFloat?: boolean;
  shape?: Shape;
}

/** The declared fields of one map in a blob, by their short keys. */
export type Shape = Map<string, Field>;

function* fieldsOf(message: DescMessage): Generator<[string, Field]> {
  for (const field of message.fields) {
    if (field.name === "extra" || field.oneof) continue;
    const { key, inline, time } = getOption(field, rule);
    const struct = field.message?.name.startsWith("Value") ? undefined : field.message;
    if (struct && inline) {
      yield* fieldsOf(struct);
      continue;
    }
    const isFloat = field.scalar === ScalarType.DOUBLE;
    const shape = struct && new Map(fieldsOf(struct));
    yield [key || field.name, { name: field.name, isTime: time, isFloat, shape }];
  }
}

export const COMMON: Shape = new Map([["t", { name: "type" }], ...fieldsOf(GrainSchema)]);

export const TYPES = GrainSchema.fields.flatMap(({ name, oneof, message }) => {
  if (!oneof || !message) return [];
  const { code, formerName } = getOption(message, grain_type);
  return [{ name, code, formerName, message, shape: new Map([...COMMON, ...fieldsOf(message)]) }];
});

export const TIME_FIELDS = new Set(
  TYPES.flatMap(({ shape }) => [...shape.values()].flatMap((f) => (f.isTime ? [f.name] : []))),
);
