// A protoc plugin that writes the types of each grain type's fields, under their stored names.
import { getOption, ScalarType } from "@bufbuild/protobuf";
import { createEcmaScriptPlugin, runNodeJs } from "@bufbuild/protoplugin";

function generate(schema) {
  const extensions = schema.allFiles.flatMap((file) => file.extensions);
  const option = (of, name) =>
    getOption(
      of,
      extensions.find((each) => each.name === name),
    );
  const messages = schema.allFiles.flatMap((file) => file.messages);
  const grain = messages.find((message) => message.typeName === "grainmesh.v1.Grain");
  const structs = new Set();
  const out = schema.generateFile("fields.ts");

  function typeOf(field, rule) {
    if (field.message?.name === "Value") return rule.textOrMap ? "string | DataMap" : "Data";
    if (field.message?.name === "ValueMap") return "DataMap";
    if (field.message) {
      structs.add(field.message);
      return `${field.message.name} & DataMap`;
    }
    if (field.scalar === ScalarType.INT64) {
      const integer = rule.max === undefined ? "number | bigint" : "number";
      return rule.time ? `${integer} | Time` : integer;
    }
    if (field.scalar === ScalarType.STRING) {
      return rule.oneOf.map((value) => JSON.stringify(value)).join(" | ") || "string";
    }
    return field.scalar === ScalarType.BOOL ? "boolean" : "number";
  }

  function print(fields, requires = []) {
    for (const field of fields.filter((each) => each.name !== "extra" && !each.oneof)) {
      const rule = option(field, "rule");
      if (rule.inline) {
        print(field.message.fields);
        continue;
      }
      const mark = rule.required || requires.includes(field.name) ? "" : "?";
      const type = typeOf(field, rule);
      out.print(out.jsDoc(field, "  "));
      out.print(`  ${field.name}${mark}: ${field.fieldKind === "list" ? `(${type})[]` : type};`);
    }
  }

  out.print('import type { Data, DataMap } from "../values.js";\n');
  out.print("export interface CommonFields<Time = never> {");
  print(grain.fields);
  out.print("}\n");
  const kinds = grain.oneofs[0].fields;
  for (const { message } of kinds) {
    const { requires } = option(message, "grain_type");
    out.print(out.jsDoc(message));
    out.print(`export interface ${message.name}Fields<Time = never> extends CommonFields<Time> {`);
    print(
      [...grain.fields.filter(({ name }) => requires.includes(name)), ...message.fields],
      requires,
    );
    out.print("}\n");
  }
  for (const message of structs) {
    out.print(out.jsDoc(message));
    out.print(`export interface ${message.name} {`);
    print(message.fields);
    out.print("}\n");
  }
  out.print("/** `Time` is what a time may be besides epoch milliseconds. */");
  out.print("export interface FieldsByType<Time = never> {");
  for (const { name, message } of kinds) out.print(`  ${name}: ${message.name}Fields<Time>;`);
  out.print("}");
}

runNodeJs(createEcmaScriptPlugin({ name: "field-types", version: "v1", generateTs: generate }));
