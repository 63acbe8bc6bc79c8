// What the modules share, and the parts of /api/openapi.json that they read.

type Child = Node | string | null | undefined | false | Child[];

interface View {
  element: HTMLElement;
  /** Called at first, and whenever the address changes within the view and namespace. */
  update(params: URLSearchParams): void;
}

interface Page<T> {
  items: T[];
  next: string;
}

/** A grain that is forgotten, or did not fit in a reply, has only its hash. */
interface Grain {
  hash: string;
  type?: string;
  fields?: Record<string, any>;
  stored_at?: number;
  superseded_by?: string | null;
  system_valid_to?: number | null;
  verification_status?: string;
  tallied?: boolean;
}

interface Hit {
  grain: Grain;
  score?: number;
  explanation?: Record<string, number>;
}

interface Answer {
  kind: string;
  label: string;
  matches: (Hit & { hash: string })[];
  value: any;
  text: string;
  details: object;
  warnings: string[];
  columns: string[];
  parts: Answer[];
}

interface Namespace {
  name: string;
  types: Record<string, number>;
}

interface Token {
  principal: string;
  verbs: string[];
  namespaces: string[];
  prefixes: string[];
  expires_at: number | null;
}

interface JournalEntry {
  seq: number;
  time_ms: number;
  actor: string | null;
  link: string;
  changes: { kind: string; hash: string; detail: string }[];
}

interface Change {
  kind: string;
  grain: Grain;
  time_ms: number;
}

interface Ballot {
  id: string;
  state: string;
  threshold: number;
  voter_count: number;
  agreeing: string[];
  dissenting: string[];
  deadline: number | null;
  outcome: string | null;
  written: string | null;
  refusal: string | null;
  proposal: Grain | null;
}

interface Walk {
  nodes: { id: string; kind: string; hash: string | null; grain: Grain | null; cut: boolean }[];
  edges: {
    source: string;
    relation: string;
    target: string;
    kind: string;
    hash: string;
    grain: Grain | null;
  }[];
  cut: string | null;
}

interface Calls {
  reads: number;
  writes: number;
  errors: number;
  uptime_ms: number;
}

interface Replica {
  name: string;
  address: string;
  state: string;
  problem: string;
  voter: boolean;
  lag: number | null;
  disk_bytes: number | null;
  calls: Calls | null;
}

interface Cell {
  cell: number;
  leader: string | null;
  term: number;
  slots: number;
  grains: number | null;
  draining: boolean;
  replicas: Replica[];
}

interface Status {
  cluster: string;
  cells: Cell[];
  moves: { source: number; target: number; slots: number; arrived_keys: number }[];
}
