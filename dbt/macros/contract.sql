{# An enforced contract describes the table, which has fewer columns than the model selects. #}

{# Where the contract has the same type, its length or precision holds. #}
{% macro take_contract_types(columns) %}
    {% if config.get('contract').enforced and model.columns %}
        {% set declared = make_temp_relation(this, '__contract') %}
        {% do run_query('create temporary table ' ~ declared ~ ' on commit drop as '
                        ~ get_empty_schema_sql(model.columns)) %}
        {% for name, column in cdc_apply.table_columns(declared).items()
               if name in columns and columns[name].base == column.base %}
            {% do columns.update({name: column}) %}
        {% endfor %}
    {% endif %}
{% endmacro %}


{% macro check_contract(table) %}
    {% if config.get('contract').enforced %}
        {% do get_assert_columns_equivalent('select * from ' ~ table) %}
    {% endif %}
{% endmacro %}


{% macro add_contract_constraints(table, settings) %}
    {% set constraints = model.constraints | list %}
    {% for column in model.columns.values() %}
        {% set name = cdc_apply.name_list([column.name]) if column.quote else column.name %}
        {% for constraint in column.constraints %}
            {% do constraints.append(dict(constraint, columns=[name])) %}
        {% endfor %}
    {% endfor %}

    {% for constraint in constraints if config.get('contract').enforced %}
        {% if constraint.type == 'not_null' %}
            {% for name in constraint.columns %}
                {% do run_query('alter table ' ~ table ~ ' alter ' ~ name ~ ' set not null') %}
            {% endfor %}
        {% elif constraint.type != 'primary_key' %}
            {% for definition in adapter.render_raw_model_constraints([constraint]) %}
                {% do run_query('alter table ' ~ table ~ ' add ' ~ definition) %}
            {% endfor %}
        {% elif not cdc_apply.same_names(
                settings.key, cdc_apply.find_columns('primary_key', constraint.columns, settings.columns)) %}
            {% do exceptions.raise_compiler_error(
                "The contract's primary_key must be the model's key: " ~ settings.key | join(', ')) %}
        {% endif %}
    {% endfor %}
{% endmacro %}
