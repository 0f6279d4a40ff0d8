-- Makes shape A again with :events deliveries, still four to a key.
SET search_path = bench;

DROP TABLE ev_a_typed, ev_a_json, ev_b_typed, ev_b_json, ev_c_typed, ev_c_json;
CALL generate('a', :events, :events / 4, true, :events, 100000000, 'i');
VACUUM (FREEZE, ANALYZE) ev_a_typed, ev_a_json;
