{#
  What one run leaves for the next: how far the cursor got, and which columns the
  events had.  It is JSON in the comment on the table's primary key, where it is
  committed, dumped and dropped with the table.
#}

{# dbt's own is false for every materialization but "incremental". #}
{% macro is_incremental() %}
    {% if not execute or model.resource_type == 'unit_test' %}
        {{ return(false) }}
    {% elif model.config.materialized != 'cdc' %}
        {{ return(dbt.is_incremental()) }}
    {% endif %}
    {% set progress = cdc_apply.load_progress(this) if not should_full_refresh() %}
    {{ return(true if progress and (progress.cursor or not cdc_apply.setting('cursor')) else false) }}
{% endmacro %}


{# The greatest value of the cursor column that the model has selected, as SQL. #}
{% macro cursor() %}
    {% if not execute %}
        {{ return('null') }}
    {% endif %}
    {% set cursor = cdc_apply.load_progress(this).cursor %}
    {% if not cursor %}
        {% do exceptions.raise_compiler_error(
            'cdc_apply.cursor() needs the config "cursor", and belongs inside '
            ~ '{% if cdc_apply.is_incremental() %}.') %}
    {% endif %}
    {{ return(cdc_apply.literal(cursor.value) ~ '::' ~ cursor.type) }}
{% endmacro %}


{# Empty unless the table has events: cdc.reset() may have been called by hand. #}
{% macro load_progress(table) %}
    {% set existing = load_cached_relation(table) %}
    {% set comment = cdc_apply.primary_key(table).comment if existing and existing.is_table %}
    {% set progress = fromjson(comment or '{}', {}) %}
    {% if progress is not mapping or progress.format != 1 or not cdc_apply.select_rows(
            'select 1 from cdc.status where applied + stale + held > 0 and target = '
            ~ cdc_apply.regclass(table)) %}
        {{ return({}) }}
    {% endif %}
    {% if progress.cursor and progress.cursor.setting != cdc_apply.setting('cursor') %}
        {% do progress.pop('cursor') %}
    {% endif %}
    {{ return(progress) }}
{% endmacro %}


{% macro save_progress(table, progress) %}
    {% call statement() %}
        comment on constraint {{ cdc_apply.name_list([cdc_apply.primary_key(table).name]) }}
        on {{ table }} is {{ cdc_apply.literal(tojson(dict(progress, format=1))) }}
    {% endcall %}
{% endmacro %}


{# Returns the progress as it will be once the changes are merged. #}
{% macro advance_progress(table, changes, settings, merged_columns) %}
    {% set progress = cdc_apply.load_progress(table) %}
    {% set columns = [] %}
    {% for column in merged_columns | sort(attribute='name') %}
        {% do columns.append([column.name, column.base]) %}
    {% endfor %}
    {% if progress and progress.columns != local_md5(tojson(columns)) %}
        {% do progress.update(cdc_apply.select_rows('select now() as columns_changed_at') | first) %}
    {% endif %}
    {% do progress.update(columns=local_md5(tojson(columns))) %}

    {% for name in settings.cursor %}
        {% set type = settings.selected[name].base %}
        {% set query %}
            select to_json(position) #>> '{}' as value
            from (select {{ cdc_apply.name_list([name]) }} from {{ changes }}
                  {% if progress.cursor %}
                  union all select {{ cdc_apply.literal(progress.cursor.value) }}
                  {% endif %}) seen (position)
            where position is not null
            order by position desc
            limit 1
        {% endset %}
        {% for row in cdc_apply.select_rows(query) %}
            {% do progress.update(cursor=dict(row, type=type, setting=cdc_apply.setting('cursor'))) %}
        {% endfor %}
    {% endfor %}
    {% do cdc_apply.save_progress(table, progress) %}
    {{ return(progress) }}
{% endmacro %}


{#
  Once the model's columns have changed, an event that it selects again has the
  same id and other content, and would be held.  Returns how many were taken out.
  cdc.events writes the times in an id in UTC.
#}
{% macro skip_earlier_events(table, changes, settings, progress) %}
    {% if not (settings.event_id and progress.columns_changed_at) %}
        {{ return(0) }}
    {% endif %}
    {% set zone = cdc_apply.select_rows("select current_setting('timezone') as name") | first %}
    {% do run_query("set local timezone = 'UTC'") %}

    {# Looking up one id costs as much as scanning 500 events.  OFFSET keeps it from being a join. #}
    {% set few = cdc_apply.select_rows(
        'select 1 from cdc.status where target = ' ~ cdc_apply.regclass(table)
        ~ ' and applied + stale > 500 * (select count(*) from ' ~ changes ~ ')') %}
    {% call statement('skip') %}
        delete from {{ changes }} selected
        where exists (
            select from cdc.events e
            where e.target = {{ cdc_apply.regclass(table) }}
              and e.received_at < {{ cdc_apply.literal(progress.columns_changed_at) }}
              and e.event_id = ({% for name in settings.event_id -%}
                  selected.{{ cdc_apply.name_list([name]) }}{{ ', ' if not loop.last }}
              {%- endfor %})::text
            {{ 'offset 0' if few }})
    {% endcall %}
    {% do run_query('set local timezone = ' ~ cdc_apply.literal(zone.name)) %}
    {{ return(load_result('skip').response.rows_affected) }}
{% endmacro %}
