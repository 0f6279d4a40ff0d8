{# A model's config, checked against the columns that it selects. #}

{# dbt is moving custom config under "meta", so either place will do. #}
{% macro setting(name, default=none) %}
    {% set meta = config.get('meta') or {} %}
    {{ return(meta[name] if name in meta else config.get(name, default)) }}
{% endmacro %}


{# The names in a list or a comma-separated string; an unquoted one may be folded. #}
{% macro find_columns(name, given, columns) %}
    {% set words = modules.re.findall('(?:"[^"]*"|[^,])+', given) if given is string else given %}
    {% set names = [] %}
    {% for word in words | map('trim') | select %}
        {% set spellings = [word[1:-1] | replace('""', '"')] if word.startswith('"')
                           else [word, word | lower] %}
        {% set found = spellings | select('in', columns) | list %}
        {% if not found %}
            {% do exceptions.raise_compiler_error(
                name ~ ' names the column ' ~ word ~ ', which the model lacks. It has: '
                ~ columns | join(', ')) %}
        {% endif %}
        {% do names.append(found[0]) %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}


{% macro column_setting(name, columns, default=none) %}
    {{ return(cdc_apply.find_columns(name, cdc_apply.setting(name) or default or [], columns)) }}
{% endmacro %}


{# "selected" has the model's columns, and "columns" those that belong in the table. #}
{% macro read_settings(changes) %}
    {% set selected = cdc_apply.table_columns(changes) %}
    {% set settings = {
        'selected': selected,
        'columns': {},
        'key': cdc_apply.column_setting('key', selected)
               or cdc_apply.column_setting('unique_key', selected),
        'version': cdc_apply.column_setting('version', selected, 'version'),
        'max_held': cdc_apply.setting('max_held', 0)} %}
    {% for name in ['event_id', 'op', 'deleted', 'cursor', 'ignore_columns', 'sum_columns',
                    'history_ignore'] %}
        {% do settings.update({name: cdc_apply.column_setting(name, selected)}) %}
    {% endfor %}
    {% if not settings.key %}
        {% do exceptions.raise_compiler_error(
            "A cdc model needs the columns that identify a row, such as unique_key='id'.") %}
    {% elif settings.cursor | length > 1 %}
        {% do exceptions.raise_compiler_error('cursor must name one column.') %}
    {% endif %}

    {# A cursor differs between deliveries of one event, so it cannot be part of the event. #}
    {% set identifying = settings.key + settings.version + settings.event_id %}
    {% set left_out = settings.op + settings.deleted + settings.ignore_columns
                      + settings.cursor | reject('in', identifying) | list %}
    {% for name, column in selected.items() if name not in left_out %}
        {% do settings.columns.update({name: column}) %}
    {% endfor %}

    {% set flag = cdc_apply.setting('soft_delete') or '' %}
    {% set flag = 'is_deleted' if flag is true else flag | trim | trim('"') %}
    {% do settings.update(soft_delete=[flag] if flag else []) %}
    {% if flag %}
        {% do settings.columns.update({flag: {'name': flag, 'type': 'boolean', 'base': 'boolean'}}) %}
    {% endif %}
    {% do cdc_apply.take_contract_types(settings.columns) %}
    {{ return(settings) }}
{% endmacro %}


{# Makes the table's options those of the model; '' clears one. #}
{% macro register(table, settings, version_column=none) %}
    {% set history = cdc_apply.setting('history') or '' %}
    {% set history = adapter.quote(table.identifier ~ '_history') if history is true else history %}

    {# These change with every event, and would each time open a history row. #}
    {% set untracked = (settings.version + settings.event_id) | reject('in', settings.key)
                       | select('in', cdc_apply.table_columns(table)) | list if history else [] %}

    {# Such a table must hold a repeat of a pruned event, and models do read events again. #}
    {% set retention = '1000 years' if history or settings.sum_columns else '7 days' %}

    {% do run_query('select ' ~ cdc_apply.function_call('cdc.register', {
        'target': table,
        'key': cdc_apply.name_list(settings.key),
        'version_type': cdc_apply.setting('version_type') or '',
        'version_column': version_column,
        'soft_delete': cdc_apply.name_list(settings.soft_delete),
        'history': history,
        'history_ignore': cdc_apply.name_list(settings.history_ignore + untracked),
        'sum_columns': cdc_apply.name_list(settings.sum_columns),
        'ignore_nulls': cdc_apply.setting('ignore_nulls') or false,
        'retention': cdc_apply.setting('retention') or retention})) %}
{% endmacro %}
