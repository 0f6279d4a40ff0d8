{#
  The model selects change rows, and cdc.merge() applies them to its table.

  An incremental strategy would not do: dbt calls none on the first run or on a
  full refresh, and refreshes by swapping tables, which drops dependent views.
  Here every run ends in the same merge, in one transaction, in the same table.
#}
{% materialization cdc, adapter='postgres' %}
    {% set table = this.incorporate(type='table') %}
    {% set changes = make_temp_relation(table) %}
    {% set existing = load_cached_relation(this) %}

    {{ run_hooks(pre_hooks, inside_transaction=false) }}

    {# dbt-postgres begins no transaction after such a hook, or with autocommit. #}
    {% do run_query('begin') %}
    {{ run_hooks(pre_hooks, inside_transaction=true) }}
    {% do cdc_apply.require_extension() %}

    {% call statement('main') %}
        {{ config.get('sql_header') or '' }}
        create temporary table {{ changes }} on commit drop as (
            {{ sql }}
        )
    {% endcall %}
    {% set settings = cdc_apply.read_settings(changes) %}

    {% if existing is none or not existing.is_table %}
        {% do drop_relation_if_exists(existing) %}
        {% do cdc_apply.create_target(table, settings) %}
    {% elif should_full_refresh() %}
        {% do cdc_apply.rebuild_target(table, settings) %}
    {% else %}
        {% do cdc_apply.update_target(table, settings) %}
    {% endif %}

    {% do cdc_apply.report(table, cdc_apply.merge_changes(table, changes, settings)) %}

    {% set history = cdc_apply.registration(table).history %}
    {% set relations = [table, history] if history else [table] %}
    {% for relation in relations %}
        {% do apply_grants(relation, config.get('grants'), should_revoke=true) %}
    {% endfor %}
    {% do persist_docs(table, model) %}

    {{ run_hooks(post_hooks, inside_transaction=true) }}
    {% do run_query('commit') %}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}

    {{ return({'relations': relations}) }}
{% endmaterialization %}


{% macro require_extension() %}
    {% set query %}
        select current_user as name, exists (
            select from pg_extension
            where extname = 'cdc_apply' and has_schema_privilege(extnamespace, 'usage')) as ready
    {% endset %}
    {% for role in cdc_apply.select_rows(query) if not role.ready %}
        {% do exceptions.raise_compiler_error(
            'The cdc materialization needs the extension. As a superuser, run in database '
            ~ this.database ~ ': CREATE EXTENSION IF NOT EXISTS cdc_apply; '
            ~ 'GRANT USAGE ON SCHEMA cdc TO ' ~ cdc_apply.name_list([role.name]) ~ ';') %}
    {% endfor %}
{% endmacro %}


{# Returns the counts. #}
{% macro merge_changes(table, changes, settings) %}
    {% set present = cdc_apply.table_columns(table) %}
    {% set merged = settings.columns.values() | selectattr('name', 'in', present) | list %}
    {% set ignored = settings.selected | reject('in', merged | map(attribute='name') | list) | list %}
    {% set progress = cdc_apply.advance_progress(table, changes, settings, merged) %}
    {% set skipped = cdc_apply.skip_earlier_events(table, changes, settings, progress) %}

    {% set counts = cdc_apply.select_rows(
        'select * from ' ~ cdc_apply.function_call('cdc.merge', {
            'target': table,
            'source': changes,
            'version': cdc_apply.name_list(settings.version),
            'event_id': cdc_apply.name_list(settings.event_id) or none,
            'op': cdc_apply.name_list(settings.op) or none,
            'deleted': cdc_apply.name_list(settings.deleted) or none,
            'ignore_columns': cdc_apply.name_list(ignored) or none,
            'max_held': settings.max_held})) | first %}
    {% do counts.update(received=counts.received + skipped, duplicates=counts.duplicates + skipped) %}

    {# There may be no worker to do it. #}
    {% do run_query('select * from ' ~ cdc_apply.function_call('cdc.prune', {'target': table})) %}
    {{ return(counts) }}
{% endmacro %}


{# dbt hides the server's warnings. #}
{% macro report(table, counts) %}
    {% set message = 'received {}, applied {}, stale {}, duplicates {}, held {}'.format(
        counts.received, counts.applied, counts.stale, counts.duplicates, counts.held) %}
    {% do store_raw_result('main', message=message, code='MERGE', rows_affected=counts.applied) %}
    {% if counts.held > 0 %}
        {% do exceptions.warn('Events held for ' ~ table ~ ': ' ~ counts.held ~ '. See cdc.held.') %}
    {% endif %}
{% endmacro %}
