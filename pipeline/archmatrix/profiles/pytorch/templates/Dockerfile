{% for line in help %}
# {{ line }}
{% endfor %}
# Start it with: docker run {{ "--device /dev/kfd --device /dev/dri" if is_rocm else "--gpus all" }} IMAGE python3 SCRIPT.py
FROM {{ platform_option }}{{ base_image }}
{% for command in commands %}
RUN {{ command }}
{% endfor %}
CMD ["python3"]
