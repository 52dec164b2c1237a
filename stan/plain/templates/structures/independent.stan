{% macro colour(z) %}{{ z }}{% endmacro %}
