/** The generated client of every public service, on one connection. */

import { type Client, createClient, type Transport } from "@connectrpc/connect";

import { AccessService } from "./gen/grainmesh_api/v1/access_pb.js";
import { BackupService } from "./gen/grainmesh_api/v1/backup_pb.js";
import { CalService } from "./gen/grainmesh_api/v1/cal_pb.js";
import { FleetService } from "./gen/grainmesh_api/v1/fleet_pb.js";
import { GovernanceService } from "./gen/grainmesh_api/v1/governance_pb.js";
import { GraphService } from "./gen/grainmesh_api/v1/graph_pb.js";
import { PrimitiveService } from "./gen/grainmesh_api/v1/primitives_pb.js";
import { MemoryService } from "./gen/grainmesh_api/v1/service_pb.js";

const SERVICES = {
  memory: MemoryService,
  access: AccessService,
  backup: BackupService,
  cal: CalService,
  fleet: FleetService,
  governance: GovernanceService,
  graph: GraphService,
  primitives: PrimitiveService,
};

export type Stubs = { readonly [Name in keyof typeof SERVICES]: Client<(typeof SERVICES)[Name]> };

export function stubsOn(transport: Transport): Stubs {
  const services = Object.entries(SERVICES);
  return Object.fromEntries(
    services.map(([name, of]) => [name, createClient(of, transport)]),
  ) as Stubs;
}
