--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: cdc; Type: SCHEMA; Schema: -; Owner: -
--



--
-- Name: cdc_apply; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS cdc_apply WITH SCHEMA cdc;


--
-- Name: EXTENSION cdc_apply; Type: COMMENT; Schema: -; Owner: -
--

COMMENT ON EXTENSION cdc_apply IS 'apply repeated, late and shuffled change events in version order';


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: kinds; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.kinds (
    name text NOT NULL,
    day date NOT NULL,
    flag boolean,
    whole bigint,
    exact numeric,
    single real,
    double double precision,
    local timestamp without time zone,
    instant timestamp with time zone,
    uuid uuid,
    lsn pg_lsn,
    raw bytea,
    doc jsonb,
    list text[]
);


--
-- Name: kinds_landed; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.kinds_landed (
    name text NOT NULL,
    day date NOT NULL,
    flag boolean,
    whole bigint,
    exact numeric,
    single real,
    double double precision,
    local timestamp without time zone,
    instant timestamp with time zone,
    uuid uuid,
    lsn pg_lsn,
    raw bytea,
    doc jsonb,
    list text[],
    changed timestamp with time zone
);


--
-- Name: lines; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.lines (
    id integer NOT NULL,
    kind text,
    day date
);


--
-- Name: orders; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.orders (
    id integer NOT NULL,
    status text,
    amount numeric,
    CONSTRAINT orders_amount_check CHECK ((amount > (0)::numeric))
);


--
-- Name: orders_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.orders_history (
    id integer,
    status text,
    amount numeric,
    valid_from numeric NOT NULL,
    valid_to numeric
);


--
-- Name: parts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.parts (
    id integer NOT NULL,
    name text
);


--
-- Name: totals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.totals (
    id integer NOT NULL,
    amount numeric
);


--
-- Data for Name: findings; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.findings (target, source, draft, encoded_key, owner, found_at, key, kind, changed_columns, source_row, target_row, pending, repaired) FROM stdin;
\.


--
-- Data for Name: held_messages; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.held_messages (id, sender, attempts, received_at, held_at, reason, detail, format, message, places_before, target, seq, origin, options, commit_lsn, identity, awaits) FROM stdin;
3	postgres	1	2026-12-27 11:37:38.019883+00	2026-12-27 11:37:38.019883+00	no_route	No target that the sender may write takes source table public.tools. Name one with cdc.register(..., source_table => ...), and call cdc.retry().	wal2json	{"action": "I", "xid": 7, "lsn": "0/18", "schema": "public", "table": "tools", "columns": [{"name": "id", "value": 1}]}	0	\N	\N	\N	\N	48	6275576835136053261	\N
\.


--
-- Data for Name: holds; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.holds (id, target, due, attempts, number, received_at, held_at, reason, detail, event_id, version, op, key, data, old_key, identity, envelope, former_target, owner, message) FROM stdin;
1	public.orders	0	1	1027	2026-12-27 11:37:38.008883+00	2026-12-27 11:37:38.011+00	constraint	new row for relation "orders" violates check constraint "orders_amount_check". Failing row contains (3, new, -1).	held	60	insert	{"id": 3}	{"id": 3, "amount": -1, "status": "new"}	\N	\\x03000468656c64	\\x01000004030c3630000000	\N	\N	\N
2	public.lines	0	1	5120	2026-12-27 11:37:38.016863+00	2026-12-27 11:37:38.017756+00	constraint	insert or update on table "lines" violates foreign key constraint "lines_kind_day_fkey". Key (kind, day)=(late, 2024-01-01) is not present in table "kinds".	7d444840-9dc0-11d1-b245-5ffdce74fad2	1	insert	{"id": 1}	{"id": 1, "day": "2024-01-01", "kind": "late"}	\N	\\x027d4448409dc011d1b2455ffdce74fad2	\\x01000003020202000000	\N	\N	\N
\.


--
-- Data for Name: journal; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.journal (target_id, upto, entries) FROM stdin;
1	\\xff	\\x01100191020191140103000566697273740021000201029114080300056669727374110002020201040c6e6577020503008005001201910201913c020300077061727469616c002000020202913c0a0300077061727469616c0e0002020201080c736869707065641401910401916403030009746f6d6273746f6e6500180202030291640c030009746f6d6273746f6e650400020204
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.ledger (target_id, upto, entries) FROM stdin;
1	\\xff	\\x010703000468656c640906c862129d0c90f2000803000566697273740aec7ee59896d290f280080a0300077061727469616c0a2b1cbce7db5990f280080c030009746f6d6273746f6e650a4c41970191c890f28008
2	\\xff	\\x010b0300086d6f76656d656e740ad3b1645b89e1111c8010
3	\\xff	\\x0122048002b58cd363c00002015a6fc3ab00018002b578b58c6000013cd2ba066a14815f0a3cd2ba066a14815f8020
4	\\xff	\\x0111027d4448409dc011d1b2455ffdce74fad2098b45f2caa2d6e34e00
5	\\xff	\\x0111020000000000000010ec4e9f6374388d770a8f9826c408c99c4c8030
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.log (pending, target, batch, events, received_at, applied_at, heads, data) FROM stdin;
f	public.orders	1024	4	2026-12-27 11:37:38.008883+00	2026-12-27 11:37:38.011304+00	\\x011100080300056669727374029114040002020212000a0300077061727469616c02913c040002020213000c030009746f6d6273746f6e6502916404000202044100000000	{"{\\"id\\": 1, \\"amount\\": 5, \\"status\\": \\"new\\"}","{\\"id\\": 1, \\"status\\": \\"shipped\\"}","{\\"id\\": 2}","{\\"id\\": 3, \\"amount\\": -1, \\"status\\": \\"new\\"}"}
f	public.totals	2048	1	2026-12-27 11:37:38.009059+00	2026-12-27 11:37:38.011556+00	\\x0111000b0300086d6f76656d656e740291140400020202	{"{\\"id\\": 1, \\"amount\\": 5}"}
t	public.orders	3072	1	2026-12-27 11:37:38.011775+00	\N	\\x0101000a03000770656e64696e670302028c00	{"{\\"id\\": 4, \\"amount\\": 9, \\"status\\": \\"new\\"}"}
f	public.kinds	4096	1	2026-12-27 11:37:38.014862+00	2026-12-27 11:37:38.014862+00	\\x01120000088002b58cd363c0000c00050c5a6fc3ab010306f244	\N
f	public.parts	6144	1	2026-12-27 11:37:38.020115+00	2026-12-27 11:37:38.020565+00	\\x01111111020000000000000010ec4e9f6374388d7705916091208004000202028f9826c408c97bbc	{"{\\"id\\": 1, \\"name\\": \\"bolt\\"}"}
\.


--
-- Data for Name: notes; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.notes (target, subject, age, expires_at, value) FROM stdin;
-	\\x6308706f7374677265730000000000000007	-851686658019504	2027-01-03 11:37:38.019504+00	\\x0130fa99d0b4c78be55b
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox (id, handler, attempts, created_at, run_at, idempotency_id, state, token, due, handover_after, handover_key, key, last_error, context, payload) FROM stdin;
1	1	0	2026-12-27 11:37:38.021368+00	2026-12-27 11:37:38.021368+00	f65f82b3-67a1-4503-a3cd-ca926056dc49	r	\N	2026-12-27 11:37:38.0216+00	\N	\N	user 1	\N	\N	"welcome"
2	1	0	2026-12-27 11:37:38.022009+00	2026-12-27 11:37:38.022009+00	33eae87b-eac8-4560-941e-742ea81ba584	b	\N	\N	\N	\N	user 1	\N	\N	"receipt"
\.


--
-- Data for Name: outbox_dedupe; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox_dedupe (id, sent_at, handler, dedupe) FROM stdin;
1	2026-12-27 11:37:38.021799+00	1	welcome 1
\.


--
-- Data for Name: outbox_handlers; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox_handlers (id, max_attempts, lease, backoff, set_at, has_secrets, name, kind, destination, options, topics, on_result, search_path) FROM stdin;
1	5	00:00:30	00:00:01	2026-12-27 11:37:38.021003+00	f	mail	external	\N	{}	{}	\N	"$user", public, pg_temp
\.


--
-- Data for Name: outbox_rights; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox_rights (handler, privilege, role) FROM stdin;
1	o	postgres
\.


--
-- Data for Name: pauses; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.pauses (target, database, paused) FROM stdin;
-	5	f
\.


--
-- Data for Name: registry; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.registry (target, id, key, version_type, version_declared, version_column, soft_delete, history, history_ignore, sum_columns, ignore_nulls, unversioned, unknown_columns, source_table, retention, apply_every, key_kinds, columns, first_columns, added_columns, inferred_columns, state_table, marks, applied, stale, duplicates, ties, last_apply_at, owner) FROM stdin;
public.orders	1	{id}	{numeric}	f	\N	\N	public.orders_history	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,status,amount}	3	0	{}	\N	\\x010601070000	3	0	0	0	2026-12-27 11:37:38.011373+00	postgres
public.totals	2	{id}	{numeric}	f	\N	\N	\N	{}	{amount}	f	hold	hold	\N	1000 years	00:00:00	n	{id,amount}	2	0	{}	\N	\\x010601030000	1	0	0	0	2026-12-27 11:37:38.011571+00	postgres
public.kinds	3	{name,day}	{"timestamp with time zone"}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	st	{name,day,flag,whole,exact,single,double,local,instant,uuid,lsn,raw,doc,list}	14	0	{}	\N	\\x010602ff3f0000	1	0	0	0	2026-12-27 11:37:38.014873+00	postgres
public.lines	4	{id}	{bigint}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,kind,day}	3	0	{}	\N	\\x010601070000	0	0	0	0	2026-12-27 11:37:38.017842+00	postgres
public.parts	5	{id}	{numeric,numeric,numeric}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,name}	2	0	{}	\N	\\x010601030000	1	0	0	0	2026-12-27 11:37:38.020576+00	postgres
\.


--
-- Data for Name: state; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.state (target_id, upto, entries) FROM stdin;
1	\\xff	\\x0102910221000202913c0a0300077061727469616c01030102911408030005666972737401040291041201030291640c030009746f6d6273746f6e65
2	\\xff	\\x010291021300010291140b0300086d6f76656d656e740101
3	\\xff	\\x010f015a6fc3ab00018002b578b58c6000180002088002b58cd363c00009013cd2ba066a14815f02ff3f
5	\\xff	\\x010291021c000105916091208011020000000000000010ec4e9f6374388d770103
\.


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.tallies (last_at, sender, format, kind, messages) FROM stdin;
2026-12-27 11:37:38.019503+00	postgres	wal2json	marker	1
\.


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.tasks (kind, target, source, every, owner, search_path, arguments, next_run_at, last_run_at, last_result, failures, error, error_at) FROM stdin;
\.


--
-- Data for Name: waits; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.waits (target, key, hold, own) FROM stdin;
public.orders	\\x9106	1	t
public.lines	\\x9102	2	t
public.kinds	\\x016c61746500018002b0d5d4e94000	2	f
\.


--
-- Data for Name: kinds; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.kinds (name, day, flag, whole, exact, single, double, local, instant, uuid, lsn, raw, doc, list) FROM stdin;
Zoë	2024-02-29	t	-300	12.50	0.5	1e+100	2024-02-29 10:00:00	2024-02-29 10:00:00+00	0b5f7a52-6c1e-4d0a-9d52-3f0e8a7c1b44	1/2A	\\x00ff	{"a": null, "b": [1]}	{x,NULL}
\.


--
-- Data for Name: kinds_landed; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.kinds_landed (name, day, flag, whole, exact, single, double, local, instant, uuid, lsn, raw, doc, list, changed) FROM stdin;
Zoë	2024-02-29	t	-300	12.50	0.5	1e+100	2024-02-29 10:00:00	2024-02-29 10:00:00+00	0b5f7a52-6c1e-4d0a-9d52-3f0e8a7c1b44	1/2A	\\x00ff	{"a": null, "b": [1]}	{x,NULL}	2024-03-01 00:00:00+00
\.


--
-- Data for Name: lines; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.lines (id, kind, day) FROM stdin;
\.


--
-- Data for Name: orders; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.orders (id, status, amount) FROM stdin;
1	shipped	5
\.


--
-- Data for Name: orders_history; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.orders_history (id, status, amount, valid_from, valid_to) FROM stdin;
1	new	5	10	30
1	shipped	5	30	\N
\.


--
-- Data for Name: parts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.parts (id, name) FROM stdin;
1	bolt
\.


--
-- Data for Name: totals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.totals (id, amount) FROM stdin;
1	5
\.


--
-- Name: holds_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.holds_id', 3, true);


--
-- Name: log_batch; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.log_batch', 6144, true);


--
-- Name: outbox_handlers_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.outbox_handlers_id', 1, true);


--
-- Name: outbox_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.outbox_id', 2, true);


--
-- Name: registry_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.registry_id', 5, true);


--
-- Name: kinds kinds_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.kinds
    ADD CONSTRAINT kinds_pkey PRIMARY KEY (name, day);


--
-- Name: lines lines_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (id);


--
-- Name: orders_history orders_history_id_valid_from_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.orders_history
    ADD CONSTRAINT orders_history_id_valid_from_key UNIQUE NULLS NOT DISTINCT (id, valid_from);


--
-- Name: orders orders_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);


--
-- Name: parts parts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT parts_pkey PRIMARY KEY (id);


--
-- Name: totals totals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (id);


--
-- Name: kinds cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.kinds FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.kinds DEPENDS ON EXTENSION cdc_apply;


--
-- Name: lines cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.lines FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.lines DEPENDS ON EXTENSION cdc_apply;


--
-- Name: orders cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.orders FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.orders DEPENDS ON EXTENSION cdc_apply;


--
-- Name: parts cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.parts FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.parts DEPENDS ON EXTENSION cdc_apply;


--
-- Name: totals cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.totals FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.totals DEPENDS ON EXTENSION cdc_apply;


--
-- Name: lines lines_kind_day_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_kind_day_fkey FOREIGN KEY (kind, day) REFERENCES public.kinds(name, day);


--
-- PostgreSQL database dump complete
--


