{# A row for each key that is missing from the model, extra or different. #}
{% test matches_source(model, compare_model, columns=none, filter=none) %}
    {% do cdc_apply.require_relations([model, compare_model]) %}
    {% if columns and execute and load_cached_relation(model) %}
        {% set columns = cdc_apply.name_list(
            cdc_apply.find_columns('columns', columns, cdc_apply.table_columns(model))) %}
    {% endif %}
    select key, kind, changed_columns, source_row, target_row, pending
    from {{ cdc_apply.function_call('cdc.reconcile', {
        'target': model,
        'source': compare_model,
        'columns': columns or none,
        'filter': filter}) }}
{% endtest %}


{# A row for each held event.  A table whose events cannot be seen must not pass. #}
{% test nothing_held(model) %}
    {% do cdc_apply.require_relations([model]) %}
    select id, event_id, reason, detail
    from cdc.held
    where target = {{ cdc_apply.regclass(model) }}
    union all
    select null, null, 'not_a_target', 'The table is not a target, or this role may not read it.'
    where not exists (select from cdc.targets where target = {{ cdc_apply.regclass(model) }})
{% endtest %}


{% macro require_relations(relations) %}
    {% for relation in relations if execute and (relation.is_cte or (relation | trim).startswith('(')) %}
        {% do exceptions.raise_compiler_error(
            'This test needs tables or views: it takes no ephemeral model and no "where" config. '
            ~ 'matches_source has the argument "filter".') %}
    {% endfor %}
{% endmacro %}
