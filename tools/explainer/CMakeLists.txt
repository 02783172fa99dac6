# The simulator, which can plan for any machine, with explain.c wrapped around two of the planner's functions.
add_executable(tilegrad_explainer explain.c $<TARGET_OBJECTS:tilegrad_command_objects>
                                  $<TARGET_OBJECTS:tilegrad_simulator>)
foreach(property LINK_LIBRARIES LINK_OPTIONS LINK_DEPENDS)
    get_target_property(value tilegrad_simulator ${property})
    set_target_properties(tilegrad_explainer PROPERTIES ${property} "${value}")
endforeach()
set_target_properties(tilegrad_explainer PROPERTIES OUTPUT_NAME tilegrad-explain TILEGRAD_SIMULATES ON)
target_link_options(tilegrad_explainer PRIVATE LINKER:--wrap=tg_make_plan LINKER:--wrap=tg_plan_residency)
add_dependencies(tilegrad_explainer tilegrad_simulator)
